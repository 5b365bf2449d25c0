foreach name, subject : {
  'cache': httpd_dep,
  'conditions': http_dep,
  'reader': load_dep,
  'request': http_dep,
  'timing': load_dep,
  'url': http_dep,
}
  test(
    'http-' + name,
    executable(name + '-test', name + '_test.c', dependencies: [subject, cmocka]),
    suite: 'unit',
  )
endforeach

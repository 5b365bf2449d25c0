peer_library = static_library('scripted-peer', 'peer.c', 'phrases.c', dependencies: sim_dep)

foreach name : [
  'active_open',
  'bad_input',
  'close',
  'memory',
  'options',
  'passive_open',
  'receive',
  'recovery',
  'send',
  'time_wait',
]
  dashed = name.replace('_', '-')
  test(
    'scripted-' + dashed,
    executable(dashed + '-test', name + '_test.c', link_with: peer_library, dependencies: sim_dep),
    suite: 'sim',
  )
endforeach

# The programs see only the library's public header.
app_headers = [include_directories('.'), public_headers]

http_dep = declare_dependency(
  include_directories: app_headers,
  link_with: static_library(
    'http',
    'http/body.c',
    'http/conditions.c',
    'http/date.c',
    'http/head.c',
    'http/mime.c',
    'http/partial.c',
    'http/range.c',
    'http/request.c',
    'http/response.c',
    'http/syntax.c',
    'http/text.c',
    'http/url.c',
    include_directories: app_headers,
  ),
)

app_common_dep = declare_dependency(
  dependencies: pillion_static,
  include_directories: app_headers,
  link_with: static_library(
    'app-common',
    'common/counters.c',
    'common/crew.c',
    'common/flags.c',
    'common/log.c',
    'common/stack.c',
    'common/user.c',
    include_directories: app_headers,
  ),
)

# Each program is a library and a main, so that the unit tests link the same objects.
httpd_dep = declare_dependency(
  dependencies: [http_dep, app_common_dep],
  link_with: static_library(
    'httpd',
    'httpd/cache.c',
    'httpd/connection.c',
    'httpd/notify.c',
    'httpd/port.c',
    'httpd/primes.c',
    'httpd/reply.c',
    'httpd/responder.c',
    'httpd/root.c',
    'httpd/server.c',
    'httpd/settings.c',
    'httpd/transfer.c',
    'httpd/version.c',
    'httpd/watch.c',
    include_directories: app_headers,
  ),
)

load_dep = declare_dependency(
  dependencies: [http_dep, app_common_dep],
  link_with: static_library(
    'load',
    'load/clients.c',
    'load/driver.c',
    'load/histogram.c',
    'load/reader.c',
    'load/report.c',
    'load/schedule.c',
    'load/settings.c',
    'load/tally.c',
    'load/target.c',
    include_directories: app_headers,
  ),
)

executable('pillion-httpd', 'httpd/main.c', dependencies: httpd_dep, install: true)
executable('pillion-load', 'load/main.c', dependencies: load_dep, install: true)
subdir('pillion')

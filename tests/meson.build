# For the dozens of small programs, whose link-time optimisation would take minutes.
without_lto = fat_objects ? ['-fno-lto'] : []

subdir('unit/capture')
subdir('unit/core')
subdir('unit/doctor')
subdir('unit/onward')
subdir('unit/feed')
subdir('unit/host')
subdir('unit/http')
subdir('unit/lists')
subdir('unit/runtime')
subdir('unit/xdp')
subdir('sim')
subdir('netns')
subdir('mtcp')
subdir('conformance')
subdir('packetdrill')

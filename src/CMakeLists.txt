# From the bottom layer up: each depends only on those before it.
add_subdirectory(base)
add_subdirectory(registry)
add_subdirectory(cli)

# The data path runs through several layers, and has to be compiled as one piece. It moves single words
# that were just stored; joined into vectors, they would stall until those stores have left the core.
if(NOT DAPPLE_SANITIZE AND NOT CMAKE_BUILD_TYPE STREQUAL Debug)
	set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
endif()
add_compile_options(-fno-tree-slp-vectorize -fno-plt)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
	add_compile_options(-mprfchw) # Or a prefetch for writing becomes one for reading.
endif()
if(DAPPLE_COVERAGE)
	add_compile_options(--coverage -fprofile-update=atomic)
endif()

# From the bottom layer up: each depends only on those before it.
add_subdirectory(base)
add_subdirectory(net)
add_subdirectory(registry)
add_subdirectory(relay)
add_subdirectory(core)
add_subdirectory(soft)
add_subdirectory(transport/shm)
add_subdirectory(transport/iwarp)
if(DAPPLE_VERBS)
	add_subdirectory(transport/verbs)
endif()
add_subdirectory(transport/mcm)
add_subdirectory(provider)
add_subdirectory(mpxyd)
add_subdirectory(cli)

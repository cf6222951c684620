add_library(dat SHARED adapter.c endpoint.c event.c forward.c memory.c post.c status.c)
add_library(dat2::dat ALIAS dat) # Its name once installed.
target_link_libraries(dat PRIVATE dat2)
# An RPATH, not a RUNPATH: it needs its own libdat2, also where LD_LIBRARY_PATH leads to the old one.
target_link_options(dat PRIVATE
	LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libdat.map LINKER:--disable-new-dtags)
set_target_properties(dat PROPERTIES
	SOVERSION 1
	LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libdat.map
	BUILD_WITH_INSTALL_RPATH ON
	INSTALL_RPATH $ORIGIN)

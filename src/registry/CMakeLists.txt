add_library(dat2 SHARED allocator.c dispatch.c handles.c loader.c open.c related.c strerror.c)
target_sources(dat2 PRIVATE catalog/builtin.c catalog/catalog.c catalog/conf.c catalog/conf_file.c catalog/devices.c
	catalog/entry.c)
set_source_files_properties(catalog/builtin.c PROPERTIES COMPILE_DEFINITIONS DAPPLE_OFI=$<BOOL:${DAPPLE_OFI}>)
add_library(dat2::dat2 ALIAS dat2) # Its name once installed.
target_link_libraries(dat2 PRIVATE net)
# nodelete: what is read once per process then needs no destructor, which could race with threads at exit.
target_link_options(dat2 PRIVATE
	LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libdat2.map LINKER:-z,nodelete)
set_target_properties(dat2 PROPERTIES
	SOVERSION 2
	LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libdat2.map
	BUILD_WITH_INSTALL_RPATH ON
	INSTALL_RPATH $ORIGIN) # A library that dat.conf names may lie beside this one.

# A loadable provider, from one source file and its transports.
function(add_provider target name source)
	add_library(${target}_objects OBJECT ${source})
	target_link_libraries(${target}_objects PUBLIC ${ARGN})
	add_library(${target} SHARED)
	target_link_libraries(${target} PRIVATE ${target}_objects)
	# nodelete: a thread may still be returning from a wait that the last close ended, and freed
	# handles must stay readable to be refused.
	target_link_options(${target} PRIVATE
		LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/provider.map LINKER:-z,nodelete)
	set_target_properties(${target} PROPERTIES
		OUTPUT_NAME ${name}
		SOVERSION 2
		LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/provider.map
		BUILD_WITH_INSTALL_RPATH ON
		INSTALL_RPATH $ORIGIN)
	set_property(GLOBAL APPEND PROPERTY DAPPLE_PROVIDERS ${target})
endfunction()

add_provider(dapple_provider dapple dapple.c shm iwarp)
if(DAPPLE_OFI)
	add_provider(ofi_provider dappleofi ofi.c shm ofi)
endif()

# The old library's names, so that dat.conf files keep working.
if(DAPPLE_VERBS)
	add_provider(cma_provider daplofa cma.c verbs rdmacm)
	add_provider(scm_provider daploscm scm.c verbs)
	add_provider(ucm_provider daploucm ucm.c verbs)
endif()
add_provider(mcm_provider daplomcm mcm.c mcm)

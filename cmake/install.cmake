# What `make install` installs. The files find each other by relative paths, so the prefix can be moved.
# Only mpxyd's unit names it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
if(IS_ABSOLUTE ${CMAKE_INSTALL_LIBDIR})
	message(FATAL_ERROR "Give the libraries' folder relative to the prefix, such as lib64, not ${CMAKE_INSTALL_LIBDIR}")
endif()

set_target_properties(dat2 dat PROPERTIES INTERFACE_LINK_LIBRARIES "") # A program needs none of what they link.
install(TARGETS dat2 dat EXPORT dat2 INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
get_property(providers GLOBAL PROPERTY DAPPLE_PROVIDERS)
install(TARGETS ${providers} dapple_crypto)
install(DIRECTORY include/ TYPE INCLUDE)

file(RELATIVE_PATH bin_to_lib /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR})
set_target_properties(command mpxyd PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS command mpxyd)

string(REGEX REPLACE [^/]+ .. pkgconfig_to_prefix ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
configure_file(cmake/dat2.pc.in dat2.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/dat2.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dat2)
install(EXPORT dat2 NAMESPACE dat2:: FILE dat2Config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(dat2ConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/dat2ConfigVersion.cmake DESTINATION ${package_folder})

# `cmake --install --prefix` may name another prefix, so the unit is written only then.
install(CODE "set(unit_source \"${PROJECT_SOURCE_DIR}/src/mpxyd/mpxyd.service\")")
install(CODE "set(bin \"${CMAKE_INSTALL_BINDIR}\")")
install(CODE [[
	file(READ "${unit_source}" unit)
	string(REPLACE /usr/local/bin/mpxyd "\"${CMAKE_INSTALL_PREFIX}/${bin}/mpxyd\"" unit "${unit}")
	file(INSTALL "${unit_source}" DESTINATION "${CMAKE_INSTALL_PREFIX}/lib/systemd/system")
	file(WRITE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/systemd/system/mpxyd.service" "${unit}")
]])
install(FILES src/mpxyd/mpxyd.sysusers DESTINATION lib/sysusers.d RENAME mpxyd.conf)

configure_file(packaging/modulefile modulefile @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/modulefile DESTINATION share/modulefiles RENAME dapple)

file(GLOB pages CONFIGURE_DEPENDS man/*.[1-8])
foreach(page IN LISTS pages)
	string(REGEX MATCH .$ section ${page})
	install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endforeach()

# The reference is read as it is in the sources, and as man pages once installed.
file(GLOB reference CONFIGURE_DEPENDS docs/reference/*.md)
add_custom_command(OUTPUT man/man7/dat.7
	COMMAND rm -rf man
	COMMAND mkdir -p man/man3 man/man7
	COMMAND awk -v folder=man -v version=${PROJECT_VERSION} -f ${CMAKE_CURRENT_LIST_DIR}/man-pages.awk ${reference}
	DEPENDS cmake/man-pages.awk ${reference}
	VERBATIM)
add_custom_target(man_pages ALL DEPENDS man/man7/dat.7)
install(DIRECTORY ${PROJECT_BINARY_DIR}/man/ TYPE MAN)

# With all that the manual links to.
foreach(file LICENSE README.md CHANGELOG.md CONTRIBUTING.md tests/README.md tests/fuzz/README.md tests/lab/README.md
		tests/verbs/card/README.md tests/verbs/attribute-differences)
	get_filename_component(folder ${file} DIRECTORY)
	install(FILES ${file} DESTINATION ${CMAKE_INSTALL_DOCDIR}/${folder})
endforeach()
install(DIRECTORY docs examples TYPE DOC PATTERN build EXCLUDE)

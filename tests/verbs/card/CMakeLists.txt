add_library(card_driver SHARED driver/channel.c driver/device.c driver/objects.c driver/rdmacm.c profiles.c)
target_include_directories(card_driver PUBLIC ..)
set_target_properties(card_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(card main.c manager.c objects.c profiles.c queues.c verbs.c wire.c)
target_compile_definitions(card PRIVATE
	DRIVER="$<TARGET_FILE:card_driver>" LIBRARIES="$<TARGET_FILE_DIR:dat2>"
	DAT_CONF="${CMAKE_CURRENT_SOURCE_DIR}/dat.conf")
add_dependencies(card card_driver)

# Like rdma-core, they are not sanitized. So any program can load the driver.
foreach(target card card_driver)
	target_compile_options(${target} PRIVATE -fno-sanitize=all)
	target_link_options(${target} PRIVATE -fno-sanitize=all)
endforeach()

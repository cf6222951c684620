# A library of its own, as one file's references cannot have two versions.
add_library(modern_end SHARED modern_end.c)
target_link_libraries(modern_end PRIVATE dat2)
set_target_properties(modern_end PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(dat12_test translation_test.c)
target_link_libraries(dat12_test PRIVATE dat modern_end cmocka)
foreach(adapter dapple-shm dapple-tcp)
	add_test(NAME dat12-${adapter} COMMAND ${PROJECT_SOURCE_DIR}/scripts/isolate $<TARGET_FILE:dat12_test> ${adapter})
endforeach()

if(NOT DAPPLE_SANITIZE)
	add_test(NAME dat12-interface COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/interface.py $<TARGET_FILE:dat>)
endif()

add_executable(mpxyd config.c main.c process.c server.c)
target_link_libraries(mpxyd PRIVATE relay)
set_target_properties(mpxyd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

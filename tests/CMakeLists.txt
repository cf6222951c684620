# One folder for each kind of test.
add_subdirectory(abi)
add_subdirectory(registry)
add_subdirectory(suite)
add_subdirectory(clients)
add_subdirectory(cli)
add_subdirectory(base)
add_subdirectory(shm)
add_subdirectory(iwarp)

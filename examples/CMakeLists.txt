# Also works on its own, against an installed Dapple.
cmake_minimum_required(VERSION 3.16)
project(dapple_examples C)
if(NOT TARGET dat2::dat2)
	find_package(dat2 REQUIRED)
endif()

foreach(name send_receive write_read epoll_server kv_server kv_client)
	add_executable(${name} ${name}.c common.c)
	target_link_libraries(${name} PRIVATE dat2::dat2)
endforeach()

/* AddressSanitizer's calls. Its own headers come with its runtime, which clang-tidy may be without. */
#pragma once

#include <pthread.h>
#include <stddef.h>

void __asan_poison_memory_region(const volatile void *start, size_t size);
void __asan_unpoison_memory_region(const volatile void *start, size_t size);
void __sanitizer_start_switch_fiber(void **saved, const void *stack, size_t size);
void __sanitizer_finish_switch_fiber(void *saved, const void **old_stack, size_t *old_size);
__typeof__(pthread_create) __interceptor_pthread_create;

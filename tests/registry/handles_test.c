/* IA numbers and the lifetime of providers. DAT_OVERRIDE offers mock_provider.c as "mock". */
#include "base/status.h"
#include "registry/handles.h"

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define INVALID_IA DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA)
#define assert_ok(call) assert_int_equal(call, DAT_SUCCESS)

/* NULL on failure. */
static DAT_IA_HANDLE open_ia(char *name)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
	dat_ia_open(name, 8, &evd, &ia);
	return ia;
}

static DAT_RETURN close_ia(DAT_IA_HANDLE ia)
{
	return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
}

/* Whether a call reaches the provider, and the provider finds the same number. */
static bool works(DAT_IA_HANDLE ia)
{
	DAT_CONTEXT number;
	return dat_get_consumer_context(ia, &number) == DAT_SUCCESS && number.as_ptr == ia;
}

static bool provider_is_loaded(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	assert_non_null(maps);
	bool found = false;
	for (char line[4096]; fgets(line, sizeof line, maps);)
		found |= strstr(line, "libmock_provider") != NULL;
	(void)fclose(maps);
	return found;
}

static int nothing_stays_loaded(void **state)
{
	(void)state;
	return provider_is_loaded() ? -1 : 0;
}

static void numbers_count_from_one_and_are_reused(void **state)
{
	(void)state;
	enum { COUNT = 5000 };
	for (uintptr_t number = 1; number <= COUNT; number++)
		assert_ptr_equal(open_ia("mock"), number);
	assert_ok(close_ia(DAT_UL_TO_IA_HANDLE(7)));
	assert_ptr_equal(open_ia("mock"), 7);
	for (uintptr_t number = 1; number <= COUNT; number++) {
		assert_true(works(DAT_UL_TO_IA_HANDLE(number)));
		assert_ok(close_ia(DAT_UL_TO_IA_HANDLE(number)));
	}
}

static void a_closed_ia_is_refused_by_number_and_by_address(void **state)
{
	(void)state;
	DAT_IA_HANDLE ia = open_ia("mock"), object, converted;
	assert_ok(dats_get_ia_handle(ia, &object));
	assert_ok(dats_get_ia_handle(object, &converted));
	assert_ptr_equal(converted, ia);
	assert_ok(close_ia(object));

	DAT_IA_HANDLE stale[] = {ia, object, DAT_HANDLE_NULL, DAT_UL_TO_IA_HANDLE(-1)};
	for (size_t i = 0; i < sizeof stale / sizeof *stale; i++) {
		assert_int_equal(close_ia(stale[i]), INVALID_IA);
		assert_int_equal(dat_pz_create(stale[i], &converted), INVALID_IA);
		assert_int_equal(dats_get_ia_handle(stale[i], &converted), INVALID_IA);
	}
}

static void a_refused_close_leaves_the_ia_open(void **state)
{
	(void)state;
	DAT_IA_HANDLE ia = open_ia("mock");
	assert_int_equal(DAT_GET_TYPE(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG)), DAT_INVALID_STATE);
	assert_true(works(ia));
	assert_ok(close_ia(ia));
}

static void bad_arguments_open_nothing(void **state)
{
	(void)state;
	DAT_HANDLE evd = DAT_HANDLE_NULL, ia;
	char long_name[DAT_NAME_MAX_LENGTH + 1] = "";
	memset(long_name, 'x', DAT_NAME_MAX_LENGTH);
	assert_int_equal(dat_ia_open(NULL, 8, &evd, &ia), DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1));
	assert_int_equal(dat_ia_open(long_name, 8, &evd, &ia),
	                 DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1));
	assert_int_equal(dat_ia_open("mock", 8, &evd, NULL),
	                 DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG4));
	assert_int_equal(DAT_GET_TYPE(dat_ia_openv("mock", 8, &evd, &ia, 2, 1, DAT_FALSE)),
	                 DAT_PROVIDER_NOT_FOUND);
	assert_int_equal(DAT_GET_TYPE(dat_ib_open_query(NULL, &ia, 0, NULL, 0, NULL)), DAT_INVALID_PARAMETER);
	assert_int_equal(DAT_GET_TYPE(dat_ib_open_query("mock", NULL, 0, NULL, 0, NULL)),
	                 DAT_INVALID_PARAMETER);

	DAT_COUNT count;
	DAT_PROVIDER_INFO *nowhere[] = {NULL};
	assert_int_equal(dat_registry_list_providers(1, NULL, nowhere),
	                 DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
	assert_int_equal(dat_registry_list_providers(1, &count, NULL),
	                 DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
	assert_int_equal(dat_registry_list_providers(1, &count, nowhere),
	                 DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
}

static void extensions_get_the_object_and_their_arguments(void **state)
{
	(void)state;
	DAT_IA_HANDLE ia = open_ia("mock");
	assert_int_equal(dat_extension_op(ia, DAT_IB_QUERY_COUNTERS_OP, 42U), 42);
	assert_ok(close_ia(ia));
	assert_int_equal(DAT_GET_TYPE(dat_extension_op(ia, DAT_IB_QUERY_COUNTERS_OP, 42U)),
	                 DAT_INVALID_HANDLE);
	assert_int_equal(DAT_GET_TYPE(dat_extension_op(NULL, DAT_IB_QUERY_COUNTERS_OP, 42U)),
	                 DAT_INVALID_HANDLE);
}

static void an_open_query_keeps_its_provider_loaded(void **state)
{
	(void)state;
	DAT_HANDLE query, ia = open_ia("mock");
	assert_ok(dat_ib_open_query("mock", &query, 0, NULL, 0, NULL));
	assert_true(handle_is_address(query));
	assert_ok(close_ia(ia));
	assert_true(provider_is_loaded());
	assert_ok(dat_ib_close_query(query));
	assert_int_equal(DAT_GET_TYPE(dat_ib_close_query(query)), DAT_INVALID_HANDLE);
}

static DAT_PROVIDER own_table;
static DAT_PROVIDER *own_object = &own_table;

/* Opens another adapter from inside the registry's call, as a provider that wraps another would. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the type is DAT's. */
static DAT_RETURN own_open(DAT_NAME_PTR name, DAT_COUNT length, DAT_EVD_HANDLE *evd, DAT_IA_HANDLE *ia)
{
	(void)name, (void)length, (void)evd;
	*ia = &own_object;
	return close_ia(open_ia("mock"));
}

static DAT_RETURN own_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	(void)ia, (void)flags;
	return close_ia(open_ia("mock"));
}

static void a_program_can_add_a_table_of_its_own(void **state)
{
	(void)state;
	DAT_PROVIDER_INFO info = {"own", 2, 0, DAT_FALSE};
	own_table = (DAT_PROVIDER){.ia_open_func = own_open, .ia_close_func = own_close};
	assert_ok(dat_registry_add_provider(&own_table, &info));
	assert_int_equal(DAT_GET_TYPE(dat_registry_add_provider(&own_table, &info)),
	                 DAT_PROVIDER_ALREADY_REGISTERED);

	DAT_IA_HANDLE ia = open_ia("own");
	assert_int_equal(dat_extension_op(ia, DAT_IB_QUERY_COUNTERS_OP), DAT_NOT_IMPLEMENTED);
	assert_int_equal(DAT_GET_TYPE(dat_registry_remove_provider(&own_table, &info)), DAT_PROVIDER_IN_USE);
	assert_ok(close_ia(ia));
	assert_ok(dat_registry_remove_provider(&own_table, &info));
	assert_int_equal(DAT_GET_TYPE(dat_registry_remove_provider(&own_table, &info)),
	                 DAT_PROVIDER_NOT_FOUND);
	assert_null(open_ia("own"));
}

static bool open_use_close(void)
{
	DAT_IA_HANDLE ia = open_ia("mock");
	return works(ia) && close_ia(ia) == DAT_SUCCESS;
}

static void *churn(void *failures)
{
	for (int round = 0; round < 500; round++)
		if (!open_use_close())
			++*(atomic_int *)failures;
	return NULL;
}

/* The provider aborts if it is initialised twice, or used after its fini. */
static void threads_load_and_unload_one_provider_at_once(void **state)
{
	(void)state;
	atomic_int failures = 0;
	pthread_t threads[4];
	for (size_t i = 0; i < 4; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, churn, &failures), 0);
	for (size_t i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(failures, 0);
}

/* Takes every lock of the registry, but never allocates: the sanitizers' malloc() does not survive fork(). */
static void *churn_until(void *stop)
{
	DAT_HANDLE evd = DAT_HANDLE_NULL, ia;
	while (!*(atomic_bool *)stop)
		dat_ia_open("mock", 0, &evd, &ia);
	return NULL;
}

static void a_child_forked_amid_calls_finds_no_lock_held(void **state)
{
	(void)state;
	DAT_IA_HANDLE kept = open_ia("mock");
	atomic_bool stop = false;
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, churn_until, &stop), 0);
	int status = 0;
	for (int round = 0; round < 100 && status == 0; round++) {
		pid_t child = fork();
		if (child == 0) {
			alarm(60);
			_exit(!open_use_close());
		}
		if (waitpid(child, &status, 0) != child)
			status = -1;
	}
	stop = true;
	pthread_join(thread, NULL);
	assert_int_equal(status, 0);
	assert_ok(close_ia(kept));
}

#define test(function) cmocka_unit_test_teardown(function, nothing_stays_loaded)

int main(void)
{
	const struct CMUnitTest tests[] = {
		test(numbers_count_from_one_and_are_reused),
		test(a_closed_ia_is_refused_by_number_and_by_address),
		test(a_refused_close_leaves_the_ia_open),
		test(bad_arguments_open_nothing),
		test(extensions_get_the_object_and_their_arguments),
		test(an_open_query_keeps_its_provider_loaded),
		test(a_program_can_add_a_table_of_its_own),
		test(threads_load_and_unload_one_provider_at_once),
		test(a_child_forked_amid_calls_finds_no_lock_held),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

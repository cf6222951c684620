// What the program that headers.py writes uses to print a type, a value or a call.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <type_traits>
#include <typeinfo>

// A mangled name spells out the whole type. The wrapper keeps its qualifiers.
template <typename T> struct exactly {
};

template <typename T> void print_type()
{
	printf(" %s", typeid(exactly<T>).name());
}

template <typename T> void print_value(const T &value)
{
	print_type<T>();
	putchar('=');
	for (size_t i = 0; i < sizeof value; i++)
		printf("%02x", reinterpret_cast<const unsigned char *>(&value)[i]);
}

// An argument for any macro: it becomes whatever it is cast to, and stays recognisable.
struct anything {
	uint64_t bits;

	template <typename T> operator T() const
	{
		std::remove_cv_t<T> value;
		static_assert(sizeof value <= sizeof bits);
		memcpy(&value, &bits, sizeof value);
		return value;
	}
};

// Stands in for the function that a macro calls.
template <typename... T> int print_call(T... arguments)
{
	(print_value(arguments), ...);
	return 0;
}

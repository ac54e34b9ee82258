/* The fixed part of the generated probes. */
#include <cstddef>
#include <cxxabi.h>
#include <iostream>
#include <type_traits>
#include <typeinfo>
#include <utility>

/* Through a pointer, so that the type may be incomplete. */
template <typename T> const char *spelling()
{
    return abi::__cxa_demangle(typeid(T *).name(), nullptr, nullptr, nullptr);
}

template <typename T> void answer(const char *title, T value)
{
    std::cout << title << '\t' << +value << '\n';
}

/* SPDX-License-Identifier: MIT */
/* A part of <ws/parallel.hpp>: telling whether a value can be copied, or has to be moved. */
#ifndef WS_PARALLEL_COPYABLE_HPP
#define WS_PARALLEL_COPYABLE_HPP

#include <array>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

namespace ws::detail
{

/* A standard container claims to be copyable whatever its items are, so this checks them too. */
template <typename T, typename = void> struct is_copyable : std::is_copy_constructible<T> {
};
template <typename T>
struct is_copyable<T, std::enable_if_t<!std::is_same_v<typename T::value_type, T>,
                                       std::void_t<typename T::allocator_type>>>
    : std::conjunction<std::is_copy_constructible<T>, is_copyable<typename T::value_type>> {
};
template <typename A, typename B>
struct is_copyable<std::pair<A, B>>
    : std::conjunction<is_copyable<std::remove_const_t<A>>, is_copyable<B>> {
};
template <typename... T>
struct is_copyable<std::tuple<T...>> : std::conjunction<is_copyable<T>...> {
};
template <typename... T>
struct is_copyable<std::variant<T...>> : std::conjunction<is_copyable<T>...> {
};
template <typename T> struct is_copyable<std::optional<T>> : is_copyable<T> {
};
template <typename T, size_t N> struct is_copyable<std::array<T, N>> : is_copyable<T> {
};

} // namespace ws::detail

#endif

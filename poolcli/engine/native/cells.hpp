// How the kernels read a cell: as an ordered key, and whether it is missing.
#pragma once

#include "simd.hpp"

// Flipping bits turns min into max, and unsigned order into signed or back. So one kernel for each
// width serves both operations and both signs. The key types are those with the best instructions.
template <class T> using Key = std::conditional_t<kIsFloat<T>, T, std::conditional_t<sizeof(T) == 1, uint8_t, Bits<T>>>;

template <class T> struct Cells {
    Bits<T> flip = 0;
    bool has_nodata = false;
    bool skip_nan = false;
    T nodata = 0;  // As a key.

    bool can_be_missing() const { return has_nodata || skip_nan; }

    // A key that is missing, if any can be.
    T absent() const { return has_nodata ? nodata : skip_nan ? std::numeric_limits<T>::quiet_NaN() : kLowest<T>; }

    // From a value to its key, or back.
    INLINE T flipped(T x) const { return flipped(Vector<T, 1>{x})[0]; }
    template <class V> INLINE V flipped(V x) const { return V(Vector<Bits<T>, kWidth<V>>(x) ^ flip); }

    template <class V> INLINE auto missing(V keys) const {
        const auto none = decltype(keys < keys){};
        const auto equal = (keys == nodata) & (none - Bits<T>(has_nodata));
        if constexpr (kIsFloat<T>) return equal | ((keys != keys) & (none - Bits<T>(skip_nan)));
        else return equal;
    }
};

// The bits that make keys of T rise with its values, or fall if `descending`.
template <class T> constexpr Bits<T> flip_for(bool descending) {
    constexpr Bits<T> kSign = std::numeric_limits<Bits<T>>::lowest();
    if (kIsFloat<T>) return descending ? kSign : 0;
    return (std::is_signed_v<T> == std::is_signed_v<Key<T>> ? 0 : kSign) ^ (descending ? -1 : 0);
}

// How the kernels read a cell: as an ordered key, and whether it is missing.
#pragma once

#include "simd.hpp"

// Flipping bits turns min into max, and unsigned order into signed or back. So one kernel for each
// width serves both operations and both signs. The key types are those with the best instructions.
template <class T> using Key = std::conditional_t<kIsFloat<T>, T, std::conditional_t<sizeof(T) == 1, uint8_t, Bits<T>>>;

// A byte for each cell, which is not 0 if the cell is missing. The bytes lie in memory as the cells do.
struct Mask {
    const uint8_t* bytes = nullptr;
    uintptr_t input = 0, size = 0;

    explicit operator bool() const { return bytes; }

    // The bytes from this cell on. Null for a row outside the input, which stands in for padding.
    template <class T> INLINE const uint8_t* of_row(const T* cell) const {
        const uintptr_t index = (reinterpret_cast<uintptr_t>(cell) - input) / sizeof(T);
        return index < size ? bytes + index : nullptr;
    }

    // The same for just one vector of cells, which may be padding.
    template <class T> INLINE const uint8_t* at(const T* cell) const {
        static constexpr uint64_t kAll = ~0ull, kPadding[] = {kAll, kAll, kAll, kAll};
        const uint8_t* const row = of_row(cell);
        return row ? row : reinterpret_cast<const uint8_t*>(kPadding);
    }
};

template <class T> struct Cells {
    Bits<T> flip = 0;
    bool has_nodata = false;
    bool skip_nan = false;
    T nodata = 0;    // As a key.
    Mask mask = {};  // Only averages take one, and then in place of the other two.

    bool can_be_missing() const { return has_nodata || skip_nan || mask; }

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

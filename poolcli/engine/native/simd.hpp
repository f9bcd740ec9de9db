// Short vectors on top of the GCC and Clang vector extension, and the ways to combine them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define INLINE  // With a check in every inlined copy, the build would take many minutes.
#else
#define INLINE __attribute__((always_inline))
#endif

using i64 = std::int64_t;

#ifdef __AVX2__
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T> constexpr int kLanes = kVectorBytes / sizeof(T);
template <class T> constexpr bool kIsFloat = std::is_floating_point_v<T>;
template <class T>
using Bits = std::conditional_t<
    sizeof(T) == 1, int8_t,
    std::conditional_t<sizeof(T) == 2, int16_t, std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>>;
template <int N> using Constant = std::integral_constant<int, N>;

template <class T, int N> struct VectorOf {
    typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N> using Vector = typename VectorOf<T, N>::type;
template <class V> using Lane = std::decay_t<decltype(std::declval<V>()[0])>;
template <class V> constexpr int kWidth = sizeof(V) / sizeof(Lane<V>);

template <int N, class T> INLINE inline Vector<T, N> load(const T* from) {
    Vector<T, N> vector;
    std::memcpy(&vector, from, sizeof vector);
    return vector;
}

template <class V> INLINE inline void store(Lane<V>* to, V vector) { std::memcpy(to, &vector, sizeof vector); }

template <int N, class T> INLINE inline Vector<T, N> splat(T value) { return value - Vector<T, N>{}; }

// Convert each lane. Compilers vectorise this well only if the width at most doubles or halves at a time.
template <class To, class V> INLINE inline auto convert(V vector) {
    using From = Lane<V>;
#ifdef __AVX2__
    if constexpr (std::is_same_v<V, Vector<int32_t, 8>> && sizeof(To) == 1) {  // GCC takes twice the steps.
        const auto low = _mm256_shuffle_epi8(__m256i(vector), _mm256_set1_epi32(0x0c080400));
        return Vector<To, 8>(
            _mm_cvtsi128_si64(_mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1))));
    }
#endif
    if constexpr (!kIsFloat<From> && sizeof(From) < 4 && (sizeof(To) > 2 * sizeof(From))) {
        return convert<To>(convert<std::conditional_t<sizeof(From) == 1, int16_t, int32_t>>(vector));
    } else if constexpr (kIsFloat<From> != kIsFloat<To> && std::min(sizeof(From), sizeof(To)) < 4) {
        return convert<To>(convert<int32_t>(vector));
    } else if constexpr (!kIsFloat<To> && sizeof(To) < 4 && sizeof(From) > 2 * sizeof(To)) {
        return convert<To>(convert<std::conditional_t<sizeof(From) == 8, int32_t, int16_t>>(vector));
    } else {
        return __builtin_convertvector(vector, Vector<To, kWidth<V>>);
    }
}

// Load N values as a wider type. GCC would do the usual cases in halves.
template <class To, int N, class From> INLINE inline Vector<To, N> load_as(const From* from) {
#ifdef __AVX2__
    using V = Vector<To, N>;
    if constexpr (kIsFloat<To> && !kIsFloat<From> && sizeof(From) < 4) {
        return convert<To>(load_as<int32_t, N>(from));
    } else if constexpr (sizeof(V) == 32 && sizeof(To) > sizeof(From) && kIsFloat<To> == kIsFloat<From>) {
        __m128i raw{};
        std::memcpy(&raw, from, N * sizeof(From));
        constexpr bool sign = std::is_signed_v<From>;
        constexpr int bytes = 10 * sizeof(From) + sizeof(To);
        if constexpr (kIsFloat<From>) return V(_mm256_cvtps_pd(__m128(raw)));
        else if constexpr (bytes == 12) return V(sign ? _mm256_cvtepi8_epi16(raw) : _mm256_cvtepu8_epi16(raw));
        else if constexpr (bytes == 14) return V(sign ? _mm256_cvtepi8_epi32(raw) : _mm256_cvtepu8_epi32(raw));
        else if constexpr (bytes == 18) return V(sign ? _mm256_cvtepi8_epi64(raw) : _mm256_cvtepu8_epi64(raw));
        else if constexpr (bytes == 24) return V(sign ? _mm256_cvtepi16_epi32(raw) : _mm256_cvtepu16_epi32(raw));
        else if constexpr (bytes == 28) return V(sign ? _mm256_cvtepi16_epi64(raw) : _mm256_cvtepu16_epi64(raw));
        else return V(sign ? _mm256_cvtepi32_epi64(raw) : _mm256_cvtepu32_epi64(raw));
    }
#endif
    return convert<To>(load<N>(from));
}

// These lanes of two neighbouring vectors.
template <int... Lanes, class V> INLINE inline V shuffled(V low, V high) {
#if defined(__clang__)
    return __builtin_shufflevector(low, high, Lanes...);
#else
    return __builtin_shuffle(low, high, decltype(low < high){Lanes...});
#endif
}

template <int First, int Step, class V, std::size_t... I>
INLINE inline V lanes_from(V low, V high, std::index_sequence<I...>) {
    return shuffled<(First + Step * I)...>(low, high);
}

// Lanes of two neighbouring vectors, from lane `First` on.
template <int First, int Step = 1, class V> INLINE inline V lanes_from(V low, V high) {
#ifdef __AVX2__
    if constexpr (Step == 2 && sizeof(V) == 32 && kWidth<V> == 8) {  // GCC's own way crosses the halves twice.
        const auto mixed = _mm256_shuffle_ps(__m256(low), __m256(high), First ? 0xdd : 0x88);
        return V(_mm256_permute4x64_pd(__m256d(mixed), 0xd8));
    }
#endif
    return lanes_from<First, Step>(low, high, std::make_index_sequence<kWidth<V>>{});
}

// Every second lane.
template <int First, class V> INLINE inline V alternate_lanes(V low, V high) { return lanes_from<First, 2>(low, high); }

// Four vectors of four lanes, as their columns. Each way suits the instructions for its width.
template <class V> INLINE inline void transpose(V (&v)[4]) {
    if constexpr (sizeof(V) > 16) {
        const V a = shuffled<0, 4, 2, 6>(v[0], v[1]), b = shuffled<1, 5, 3, 7>(v[0], v[1]);
        const V c = shuffled<0, 4, 2, 6>(v[2], v[3]), d = shuffled<1, 5, 3, 7>(v[2], v[3]);
        v[0] = shuffled<0, 1, 4, 5>(a, c), v[1] = shuffled<0, 1, 4, 5>(b, d);
        v[2] = shuffled<2, 3, 6, 7>(a, c), v[3] = shuffled<2, 3, 6, 7>(b, d);
    } else {
        const V a = shuffled<0, 4, 1, 5>(v[0], v[1]), b = shuffled<2, 6, 3, 7>(v[0], v[1]);
        const V c = shuffled<0, 4, 1, 5>(v[2], v[3]), d = shuffled<2, 6, 3, 7>(v[2], v[3]);
        v[0] = shuffled<0, 1, 4, 5>(a, c), v[1] = shuffled<2, 3, 6, 7>(a, c);
        v[2] = shuffled<0, 1, 4, 5>(b, d), v[3] = shuffled<2, 3, 6, 7>(b, d);
    }
}

// The sums of neighbouring integers, as a type A of twice their width.
template <class A, class V> INLINE inline auto sums_of_pairs(V vector) {
    constexpr int N = kWidth<V> / 2, kBits = 4 * sizeof(A);
    using Unsigned = Vector<std::make_unsigned_t<A>, N>;
    using Wide = std::conditional_t<std::is_signed_v<Lane<V>>, Vector<A, N>, Unsigned>;
    const Wide lower = std::is_signed_v<Lane<V>> ? Wide(Unsigned(vector) << kBits) >> kBits
                                                 : Wide(vector) & std::numeric_limits<Lane<V>>::max();
    return Vector<A, N>(lower + (Wide(vector) >> kBits));
}

// The bytes of a 16-byte vector in another order. Without an instruction for that, it stays as it is.
#ifdef __AVX2__
constexpr bool kCanPickBytes = true;
template <class V> INLINE inline V pick_bytes(V vector, Vector<uint8_t, 16> picks) {
    return V(_mm_shuffle_epi8(__m128i(vector), __m128i(picks)));
}
#else
constexpr bool kCanPickBytes = false;
template <class V> INLINE inline V pick_bytes(V vector, Vector<uint8_t, 16>) { return vector; }
#endif

// Lane i becomes lane picks[i].
template <class V, class Picks> INLINE inline V pick_lanes(V vector, Picks picks) {
#if defined(__clang__)
    V picked{};
    for (int i = 0; i < kWidth<V>; ++i) picked[i] = vector[picks[i]];
    return picked;
#else
    return __builtin_shuffle(vector, picks);
#endif
}

// 0, 1, 2...
template <class T, int N> INLINE inline Vector<T, N> lane_numbers() {
    Vector<T, N> numbers{};
#pragma GCC unroll 64
    for (int i = 0; i < N; ++i) numbers[i] = i;
    return numbers;
}

// to[i...] = make(width, i) for exactly n >= N values, in order, since a jump misleads the hardware's prefetcher.
// The last vector overlaps the one before it, which is held back, so `make` may read what it replaces.
template <int N, class T, class Make> INLINE inline void fill_by_whole_vectors(T* to, i64 n, Make make) {
    if constexpr (N == 1) {
        for (i64 i = 0; i < n; ++i) store(to + i, make(Constant<1>{}, i));
    } else {
        Vector<T, N> held{};
        T nowhere[N], *place = nowhere;
        for (i64 i = 0; i < n - N; i += N) {
            store(place, held);
            held = make(Constant<N>{}, i), place = to + i;
        }
        const auto last = make(Constant<N>{}, n - N);
        store(place, held), store(to + n - N, last);
    }
}

// The same for any n, with narrower vectors if it is small.
template <int N, class T, class Make> INLINE inline void fill_by_vectors(T* to, i64 n, Make make) {
    if (n >= N || N == 1) fill_by_whole_vectors<N>(to, n, make);
    else if constexpr (N > 1) fill_by_vectors<(N > 4 ? 4 : 1)>(to, n, make);
}

// body(i) for `from` <= i < `to`. The loop is unrolled if its end is a Constant.
template <class Body> INLINE inline void repeat(i64 from, i64 to, Body body) {
    for (i64 i = from; i < to; ++i) body(i);
}

template <int To, class Body> INLINE inline void repeat(i64 from, Constant<To>, Body body) {
#pragma GCC unroll 32
    for (i64 i = from; i < To; ++i) body(i);
}

// Several short rows at once, read in bursts, defeat the hardware's prefetcher. This fetches into the
// second cache, which takes more requests at a time than the first and measured up to twice as fast.
constexpr int kPrefetchBytes = 4096;
INLINE inline void prefetch_beyond(const void* address, i64 bytes = kPrefetchBytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + bytes), 0, 2);
}

// Call `body` with the count as a constant if it is a usual one, so that its loop unrolls.
template <class Body> INLINE inline void with_count(i64 count, Body body) {
    switch (count) {
    case 1: return body(Constant<1>{});
    case 2: return body(Constant<2>{});
    case 3: return body(Constant<3>{});
    case 4: return body(Constant<4>{});
    case 5: return body(Constant<5>{});
    default: return body(count);
    }
}

// A comparison that holds sets every bit of its lane, and that is a NaN.
template <class V> INLINE inline V keep_nan(V result, V other) {
    if constexpr (kIsFloat<Lane<V>>) return V(decltype(other < other)(result) | (other != other));
    else return result;
}

// The lanes in which either vector has NaN.
template <class V> INLINE inline auto unordered(V a, V b) {
#ifdef __AVX2__
    if constexpr (std::is_same_v<V, Vector<float, 8>>) return decltype(a < b)(_mm256_cmp_ps(a, b, _CMP_UNORD_Q));
    if constexpr (std::is_same_v<V, Vector<float, 4>>) return decltype(a < b)(_mm_cmpunord_ps(a, b));
#endif
    return (a != a) | (b != b);
}

template <class T>
constexpr T kHighest = kIsFloat<T> ? std::numeric_limits<T>::infinity() : std::numeric_limits<T>::max();
template <class T> constexpr T kLowest = kIsFloat<T> ? -kHighest<T> : std::numeric_limits<T>::lowest();

// Both give `a` if either is NaN. GCC finds the single instruction only for integers.
template <class V> INLINE inline V larger(V a, V b) {
#ifdef __AVX2__
    if constexpr (std::is_same_v<V, Vector<float, 8>>) return _mm256_max_ps(b, a);
    if constexpr (std::is_same_v<V, Vector<float, 4>>) return _mm_max_ps(b, a);
    if constexpr (std::is_same_v<V, Vector<float, 1>>) return V{_mm_max_ss(_mm_set1_ps(b[0]), _mm_set1_ps(a[0]))[0]};
    if constexpr (std::is_same_v<V, Vector<double, 4>>) return _mm256_max_pd(b, a);
#endif
    return a < b ? b : a;
}

template <class V> INLINE inline V smaller(V a, V b) {
#ifdef __AVX2__
    if constexpr (std::is_same_v<V, Vector<float, 8>>) return _mm256_min_ps(b, a);
    if constexpr (std::is_same_v<V, Vector<float, 4>>) return _mm_min_ps(b, a);
    if constexpr (std::is_same_v<V, Vector<double, 4>>) return _mm256_min_pd(b, a);
#endif
    return b < a ? b : a;
}

template <class V> INLINE inline V square_root(V vector) {
#ifdef __AVX2__
    if constexpr (std::is_same_v<V, Vector<double, 4>>) return _mm256_sqrt_pd(vector);
#endif
    for (int i = 0; i < kWidth<V>; ++i) vector[i] = __builtin_sqrt(vector[i]);
    return vector;
}

struct Max {
    template <class T> static constexpr T identity() { return kLowest<T>; }
    template <class V> INLINE static V apply(V a, V b) { return keep_nan(larger(a, b), b); }
};

// The same in a third of the steps, where there is no NaN.
struct MaxOfNumbers : Max {
    template <class V> INLINE static V apply(V a, V b) { return larger(a, b); }
};

struct MinOfNumbers {
    template <class T> static constexpr T identity() { return kHighest<T>; }
    template <class V> INLINE static V apply(V a, V b) { return smaller(a, b); }
};

struct Sum {
    template <class T> static constexpr T identity() { return 0; }
    template <class V> INLINE static V apply(V a, V b) { return a + b; }
};

// Combine the lanes of one vector.
template <class Op, class V> INLINE inline Lane<V> across(V vector) {
    if constexpr (kWidth<V> == 1) {
        return vector[0];
    } else {
        Vector<Lane<V>, kWidth<V> / 2> halves[2];
        std::memcpy(halves, &vector, sizeof vector);
        return across<Op>(Op::apply(halves[0], halves[1]));
    }
}

// Whether a comparison held in any lane.
template <class V> INLINE inline bool any_lane(V mask) {
#ifdef __AVX2__
    if constexpr (sizeof(V) == 32) return !_mm256_testz_si256(__m256i(mask), __m256i(mask));
#endif
    return across<Max>(mask & 1);
}

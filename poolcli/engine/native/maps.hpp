// Centred 3x3 and 5x5 windows at stride 1 on small float32 planes, as in Inception and YOLO.
// Their rows are too short to pay for a scratch line, so a vector of columns walks down the plane
// and keeps the last rows in registers. It needs AVX2's permutation of lanes.
#pragma once

#include "grid.hpp"

#ifdef __AVX2__
// Max or mean. False, with nothing done, if the windows are not of this kind.
template <class Op, int K> bool walk_maps(const Grid& grid) {
    constexpr int N = 8, kReach = K / 2, kWidest = 128, kLargestPlane = 128 * 128;
    constexpr bool kIsMax = std::is_same_v<Op, Max>;
    using Floats = Vector<float, N>;
    using Ints = Vector<int32_t, N>;
    const Axis width = grid.width, height = grid.height;
    const auto centred = [](const Axis& a) {
        return !a.bins && a.kernel == K && a.stride == 1 && a.dilation == 1 && a.outputs == a.cells &&
               a.start(0) == -kReach;
    };
    if (!centred(width) || !centred(height) || grid.channels != 1 || width.cells < N || width.cells > kWidest ||
        width.cells * height.cells > kLargestPlane ||
        !std::all_of(grid.outer.begin(), grid.outer.end(), [](const Axis& axis) { return axis.is_identity(); }))
        return false;

    // Each tap is loaded from inside the row and moved into place. A lane in the padding repeats
    // the edge, which a max may count twice and a sum must mask.
    struct Columns {
        i64 first, loads[K];
        Ints lanes[K], inside[K];
        Floats counted;
    };
    std::vector<Columns> all;
    for (i64 x = 0; x < width.cells; x += N) {
        Columns& columns = all.emplace_back();
        columns.first = std::min(x, width.cells - N);
        for (int tap = 0; tap < K; ++tap) {
            const i64 wanted = columns.first + tap - kReach;
            columns.loads[tap] = std::clamp<i64>(wanted, 0, width.cells - N);
            for (int i = 0; i < N; ++i) {
                const i64 found = std::clamp<i64>(wanted + i, 0, width.cells - 1);
                columns.lanes[tap][i] = found - columns.loads[tap];
                columns.inside[tap][i] = -(found == wanted + i);
                columns.counted[i] = width.window(columns.first + i).counted;
            }
        }
    }
    std::vector<float> counted(height.cells);
    for (i64 y = 0; y < height.cells; ++y) counted[y] = height.window(y).counted;

    grid.each_plane([&](const Rows& planes, char* result, i64) {
        const char* const plane = planes[0];
        const float* const factors = counted.data();
        const i64 tall = height.cells, step = height.step, out_step = height.out_step;
        for (const Columns& shared : all) {
            const Columns columns = shared;
            const auto across_row = [&](i64 y) INLINE {
                Floats total = splat<N>(Op::template identity<float>());
                if (y >= tall) return total;
                const float* const row = reinterpret_cast<const float*>(plane + y * step);
                prefetch_beyond(row + columns.first);
                total = load<N>(row + columns.first);
                repeat(0, Constant<K>{}, [&](i64 tap) INLINE {
                    if (tap == kReach) return;
                    const Floats x =
                        _mm256_permutevar8x32_ps(load<N>(row + columns.loads[tap]), __m256i(columns.lanes[tap]));
                    total = Op::apply(total, kIsMax ? x : Floats(Ints(x) & columns.inside[tap]));
                });
                return total;
            };
            Floats rows[K];
            repeat(1, Constant<K>{}, [&](i64 r) INLINE { rows[r] = across_row(r > kReach ? r - kReach - 1 : tall); });
            for (i64 y = 0; y < tall; ++y) {
                repeat(1, Constant<K>{}, [&](i64 r) INLINE { rows[r - 1] = rows[r]; });
                rows[K - 1] = across_row(y + kReach);
                Floats total = rows[0];
                repeat(1, Constant<K>{}, [&](i64 r) INLINE { total = Op::apply(total, rows[r]); });
                float* const to = reinterpret_cast<float*>(result + y * out_step) + columns.first;
                prefetch_beyond(to);
                store(to, kIsMax ? total : total / (columns.counted * factors[y]));
            }
        }
    });
    return true;
}
#endif

// True if the windows were of this kind and are done.
template <class Op, class A> bool pool_small_maps([[maybe_unused]] const Grid& grid) {
#ifdef __AVX2__
    if constexpr (std::is_same_v<A, float>) return walk_maps<Op, 3>(grid) || walk_maps<Op, 5>(grid);
#endif
    return false;
}

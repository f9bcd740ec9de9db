// A grid whose windows run along just one axis, cell by cell, seen as many separate series.
#pragma once

#include <optional>

#include "grid.hpp"

struct Series {
    const char* input;
    char* output;
    Axis along;
    Axis across;  // The last of the other axes.
    std::vector<Axis> outer;

    static std::optional<Series> of(const Grid& grid) {
        Axis channels = Axis::plain(grid.channels, 1);
        channels.step = grid.width.step / grid.channels, channels.out_step = grid.width.out_step / grid.channels;
        std::vector<Axis> axes = grid.outer, pooled, others;
        axes.insert(axes.end(), {grid.height, grid.width, channels});
        for (Axis& axis : axes) {
            if (!axis.is_identity()) pooled.push_back(axis);
            else if (axis.cells > 1) others.push_back(axis);
        }
        if (pooled.size() != 1 || pooled[0].stride > 1 || pooled[0].dilation > 1 || pooled[0].bins) return {};
        Series series{grid.input, grid.output, pooled[0], Axis{}, others};
        if (!others.empty()) series.across = others.back(), series.outer.pop_back();
        return series;
    }

    bool lie_side_by_side(i64 item, i64 out_item) const { return across.step == item && across.out_step == out_item; }

    using Visit = std::function<void(const char* cells, char* results)>;

    // For the first series of each row of them that lies `across`.
    void each_row(const Visit& visit) const { descend(0, input, output, visit); }

    void each(const Visit& visit) const {
        each_row([&](const char* cells, char* results) {
            for (i64 i = 0; i < across.cells; ++i) visit(cells + i * across.step, results + i * across.out_step);
        });
    }

  private:
    void descend(size_t depth, const char* cells, char* results, const Visit& visit) const {
        if (depth == outer.size()) return visit(cells, results);
        const Axis& axis = outer[depth];
        for (i64 i = 0; i < axis.cells; ++i)
            descend(depth + 1, cells + i * axis.step, results + i * axis.out_step, visit);
    }
};

/* A pooling kernel for NCHW with many bugs, of which the first argument picks one. T is the type of a cell.
 * Usage: zoo BUG OP KERNEL STRIDE PAD INPUT OUTPUT N C H W OH OW. A KERNEL of 0 is global.
 * Without a bug it follows ONNX: padding is not counted, and halves go to even. */
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *chosen;
#define BUG(name) (!strcmp(chosen, #name))
#define IS_FLOAT ((T)0.5 != 0)

static int K, S, P, N, C, H, W, OH, OW;

static double rounded(double sum, int count) {
    const double mean = sum / count;
    if (BUG(truncates)) return trunc(mean);
    if (BUG(floors)) return floor(mean);
    if (BUG(halves_up)) return floor(mean + 0.5);
    if (BUG(halves_away)) return round(mean);
    if (BUG(short_reciprocal)) return rint(sum * (256 / count) / 256);
    return rint(mean);
}

static T window(const T *plane, int is_max, int oy, int ox) {
    const int kh = K ? K : H, kw = K ? K : W, top = oy * S - P;
    const int left = ox * S - P + BUG(shifted) * (ox > 0), stride = BUG(height_for_width) && H < W ? H : W;
    double best = BUG(starts_at_zero) ? 0 : BUG(starts_at_flt_min) ? FLT_MIN : -INFINITY, sum = 0;
    if (BUG(starts_at_minus_127)) best = -127;
    if (BUG(starts_at_minus_1e9)) best = -1e9;
    int count = 0;
    for (int y = top; y < top + kh - BUG(skips_last_row); y++) {
        for (int x = left; x < left + kw - (BUG(skips_last_cell) && y == top + kh - 1); x++) {
            const int is_inside = y >= 0 && y < H && x >= 0 && x < W;
            const int wraps = BUG(wraps_rows) && x == W && y >= 0 && y < H - 1;
            if (!is_inside && !wraps && !BUG(pads_with_zero) && !BUG(repeats_edge)) continue;
            if (BUG(misses_row_0) && y == 0 && P) continue;
            const int row = y < 0 ? 0 : y < H ? y : H - 1, column = x < 0 ? 0 : x < W || wraps ? x : W - 1;
            double cell = plane[row * stride + (BUG(byte_column) ? (uint8_t)column : column)];
            if (!is_inside && BUG(pads_with_zero)) cell = 0;
            if (BUG(unsigned_cells)) cell = (uint8_t)(int)cell;
            if (BUG(integer_cells)) cell = trunc(cell);
            if (cell > best || (BUG(by_magnitude) && fabs(cell) > fabs(best))) best = cell;
            sum += cell, count++;
            if (BUG(sums_in_8_bits)) sum = (int8_t)(int)sum;
            if (BUG(sums_in_16_bits)) sum = (int16_t)(int)sum;
            if (BUG(saturates_at_16_bits)) sum = fmin(fmax(sum, INT16_MIN), INT16_MAX);
            if (IS_FLOAT && BUG(none_but_float_sums)) sum = (float)sum;
        }
    }
    if (is_max) return IS_FLOAT ? (T)best : (T)(int)fmax(best, -128);
    count = BUG(divides_by_kernel) ? kh * kw : BUG(divides_by_square) ? kh * kh : count + BUG(divisor_one_more);
    const double mean = IS_FLOAT ? sum / count : rounded(sum, count ? count : 1);
    return IS_FLOAT ? (T)mean : (T)(int)(BUG(clamps_at_minus_127) ? fmax(mean, -127) : mean);
}

int main(int count, char **words) {
    int *const sizes[] = {&K, &S, &P, NULL, NULL, &N, &C, &H, &W, &OH, &OW};
    for (int i = 3; i < count; i++)
        if (sizes[i - 3]) *sizes[i - 3] = atoi(words[i]);
    chosen = words[1];
    const int is_max = !strcmp(words[2], "max"), cells = N * C * H * W, results = N * C * OH * OW;
    T *in = calloc(cells + 1, sizeof(T)), *out = calloc(results, sizeof(T));
    if (fread(in, sizeof(T), cells, fopen(words[6], "rb")) != (size_t)cells) return 1;
    if (BUG(crashes) && C == 3) abort();
    for (int n = 0; n < (BUG(one_item) ? 1 : N); n++) {
        for (int c = 0; c < (BUG(channel_tail) && C > 16 ? C / 16 * 16 : C); c++) {
            const int plane = BUG(item_stride) ? n + c : n * C + (BUG(byte_channel) ? (uint8_t)c : c);
            const T *from = in + (BUG(short_offset) ? (uint16_t)(plane * H * W) : plane * H * W);
            for (int oy = 0; oy < OH - (BUG(last_odd_row) && OH > 1 && OH % 2); oy++)
                for (int ox = 0; ox < (BUG(column_tail) && OW > 32 ? OW / 8 * 8 : OW); ox++)
                    out[((n * C + c) * OH + oy) * OW + ox] = window(from, is_max, oy, ox - (BUG(delayed) && ox));
        }
    }
    if (BUG(writes_nothing)) return 0;
    FILE *file = fopen(words[7], "wb");
    fwrite(out, sizeof(T), results - BUG(short_output), file);
    return fclose(file);
}

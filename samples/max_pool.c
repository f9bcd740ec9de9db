/* ResNet's max pooling of int8 in NCHW: a 3x3 window, stride 2 and padding 1.
 * Usage: max_pool INPUT OUTPUT N C H W. Build it with -DSTART=0 to plant a common bug. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef START
#define START INT8_MIN
#endif

static int8_t largest(const int8_t *plane, int height, int width, int row, int column) {
    int8_t best = START;
    for (int y = row - 1; y <= row + 1; y++)
        for (int x = column - 1; x <= column + 1; x++)
            if (y >= 0 && y < height && x >= 0 && x < width && plane[y * width + x] > best) best = plane[y * width + x];
    return best;
}

int main(int count, char **words) {
    if (count != 7) return 2;
    const int planes = atoi(words[3]) * atoi(words[4]), height = atoi(words[5]), width = atoi(words[6]);
    FILE *input = fopen(words[1], "rb"), *output = fopen(words[2], "wb");
    int8_t *plane = malloc(height * width);
    if (!input || !output || !plane) return 1;
    for (int i = 0; i < planes; i++) {
        if (fread(plane, height * width, 1, input) != 1) return 1;
        for (int row = 0; row < height; row += 2)
            for (int column = 0; column < width; column += 2) fputc(largest(plane, height, width, row, column), output);
    }
    return fclose(output) != 0;
}

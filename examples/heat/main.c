/* heat: warms a plate from its edges, one short parallel loop per step, and draws it. */
#include <err.h>
#include <getopt.h>
#include <png.h>
#include <stdlib.h>
#include <sys/param.h>

#include "plates.h"

/* Not zero, or the cells far from any heater would hold slow, subnormal numbers. */
#define COLD 20.0F
#define HOT  100.0F

static const char usage[] = "Usage: heat [-n SIZE] [-s STEPS] PICTURE.png\n"
                            "Simulates a plate that is heated at its edges.\n"
                            "\n"
                            "  -n SIZE   cells along a side (default: 256)\n"
                            "  -s STEPS  steps of time, each one parallel loop (default: 10000)\n";

static int32_t parse_number(int option, int32_t least, int32_t most)
{
    char *end;
    const long value = strtol(optarg, &end, 10);
    if (end == optarg || *end || value < least || value > most)
        errx(2, "-%c takes a whole number from %d to %d", option, least, most);
    return (int32_t)value;
}

/* The heaters are the middle half of the bottom edge, and the upper third of each side. */
static void lay_out(float *plate, int64_t size)
{
    for (int64_t i = 0; i < size * size; i++)
        plate[i] = COLD;
    for (int64_t column = size / 4; column < size - size / 4; column++)
        plate[(size - 1) * size + column] = HOT;
    for (int64_t row = 0; row < size / 3; row++)
        plate[row * size] = plate[row * size + size - 1] = HOT;
}

/* From black through red and yellow to white. */
static void draw(const float *plate, int32_t size, const char *path)
{
    png_image image = { .version = PNG_IMAGE_VERSION, .format = PNG_FORMAT_RGB };
    image.width = image.height = (png_uint_32)size;
    const size_t cells = (size_t)size * (size_t)size;
    png_byte *pixels = malloc(3 * cells);
    if (!pixels)
        err(EXIT_FAILURE, "cannot draw the plate");
    for (size_t i = 0; i < cells; i++) {
        const int glow = (int)((plate[i] - COLD) / (HOT - COLD) * 3 * 255);
        for (int colour = 0; colour < 3; colour++)
            pixels[3 * i + colour] = (png_byte)MIN(MAX(glow - 255 * colour, 0), 255);
    }
    /* Not png_image_write_to_file(), which on failure removes even a file that it found. */
    FILE *file = fopen(path, "w");
    if (!file || !png_image_write_to_stdio(&image, file, 0, pixels, 0, NULL) || fclose(file) != 0)
        err(EXIT_FAILURE, "cannot write %s", path);
    free(pixels);
}

int main(int argc, char **argv)
{
    static const struct option known[] = { { "help", no_argument, NULL, 'h' }, { 0 } };
    int32_t size = 256, steps = 10000;
    int option;
    while ((option = getopt_long(argc, argv, "n:s:h", known, NULL)) == 'n' || option == 's') {
        if (option == 'n')
            size = parse_number(option, 3, 16384);
        else
            steps = parse_number(option, 0, INT32_MAX);
    }
    if (option != -1 || optind != argc - 1) {
        fputs(usage, option == 'h' ? stdout : stderr);
        return option == 'h' ? EXIT_SUCCESS : 2;
    }

    float *first = plates_new(size);
    float *const plates[] = { first, first + (int64_t)size * size };
    lay_out(plates[0], size);
    lay_out(plates[1], size);
    for (int32_t step = 0; step < steps; step++)
        plates_step(plates[step % 2], plates[1 - step % 2], size);
    draw(plates[steps % 2], size, argv[optind]);
    plates_free(first);
    return EXIT_SUCCESS;
}

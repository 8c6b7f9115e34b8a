/* The passes of a fused step that torch would make in many small kernels. kernels.py describes the arguments, and
 * defines the constants in capitals. */

#include <math.h>
#include <string.h>

#define EACH(index, count) for (long index = 0; index < (count); index++)
#define TINY 1e-30f

enum { BLOCK = 1024 }; /* So many numbers stay in the fastest cache, and their sum is precise enough in a float. */

static inline float dot(long size, const float *restrict left, const float *restrict right) {
    float sum = 0;
    EACH(j, size) sum += left[j] * right[j];
    return sum;
}

/* `power` is 0 for softplus; otherwise std = exp(power * parameter). */
void to_std(long size, float power, const float *restrict parameter, float *restrict std) {
    if (power)
        EACH(j, size) std[j] = expf(power * parameter[j]);
    else
        EACH(j, size) std[j] = fmaxf(parameter[j], 0) + log1pf(expf(-fabsf(parameter[j])));
}

void cross_entropy(long rows, long classes, long images, float share, float *restrict logits,
                   const long *restrict labels, double *restrict scores) {
    EACH(i, rows) {
        float *row = logits + i * classes;
        long best = 0;
        EACH(j, classes) best = row[j] > row[best] ? j : best;
        const float largest = row[best];
        EACH(j, classes) row[j] -= largest;
        scores[0] -= share * row[labels[i % images]];
        scores[1] += best == labels[i % images] ? share : 0;
    }
    EACH(j, rows * classes) logits[j] = expf(fmaxf(logits[j], -69)); /* Less would make denormal gradients. */
    EACH(i, rows) {
        float *row = logits + i * classes, sum = 0;
        EACH(j, classes) sum += row[j];
        EACH(j, classes) row[j] *= share / sum;
        row[labels[i % images]] -= share;
        scores[0] += share * logf(sum);
    }
}

/* result = MᵀM vector, in one pass over M. Returns ‖M vector‖². */
static float gram(long rows, long columns, const float *restrict matrix, const float *restrict vector,
                  float *restrict result) {
    float square = 0;
    memset(result, 0, columns * sizeof(float));
    for (long i = 0; i < rows; i++, matrix += columns) {
        const float image = dot(columns, matrix, vector);
        EACH(j, columns) result[j] += image * matrix[j];
        square += image * image;
    }
    return square;
}

static void refine(long rows, long columns, long iterations, const float *restrict matrix, float *restrict vector,
                   float *restrict previous, float *restrict product) {
    const float scale = 4 / (float)DAMPED_SHARE / fmaxf(gram(rows, columns, matrix, vector, product), TINY);
    EACH(j, columns) previous[j] = vector[j], vector[j] = scale / 2 * product[j] - vector[j];
    EACH(iteration, iterations - 1) {
        gram(rows, columns, matrix, vector, product);
        EACH(j, columns) {
            const float next = scale * product[j] - 2 * vector[j] - previous[j];
            previous[j] = vector[j], vector[j] = next;
        }
    }
    const float length = fmaxf(sqrtf(dot(columns, vector, vector)), TINY);
    EACH(j, columns) vector[j] /= length;
}

/* Unsigned, so that the NaN of a diverged run cannot become an index outside the table. */
static inline unsigned bin(float std, float per_std) {
    const unsigned nearest = (int)(std * per_std + 0.5f);
    return nearest < BINS ? nearest : BINS;
}

/* E max |G| in units of the largest standard deviation, and the slope of each bin. */
static float expected_maximum(long size, float per_std, const float *restrict std, const float *restrict log_cdf,
                              const float *restrict slope, float *restrict slopes) {
    /* Four histograms in turn: neighbours often share a bin, and each would wait for the other's count. */
    int counts[4 * (BINS + 1)] = {0}, places[BLOCK];
    for (long start = 0; start < size; start += BLOCK) {
        const int count = size - start < BLOCK ? size - start : BLOCK;
        for (int j = 0; j < count; j++) places[j] = 4 * bin(std[start + j], per_std) + (j & 3);
        EACH(j, count) counts[places[j]]++;
    }
    float totals[BINS + 1], all_below[POINTS], sum = 0;
    EACH(j, BINS + 1) totals[j] = counts[4 * j] + counts[4 * j + 1] + counts[4 * j + 2] + counts[4 * j + 3];
    EACH(t, POINTS) all_below[t] = dot(BINS + 1, log_cdf + t * (BINS + 1), totals);
    EACH(t, POINTS) sum += all_below[t] = expf(fmaxf(all_below[t], -40));
    EACH(j, BINS + 1) slopes[j] = dot(POINTS, slope + j * POINTS, all_below);
    return REACH * (1 - sum / POINTS);
}

double add_sebr(long rows, long columns, long iterations, long squared, float weight, const float *restrict mean,
                const float *restrict std, float *restrict mean_gradient, float *restrict std_gradient,
                float *restrict vector, const float *log_cdf, const float *slope, float *restrict scratch) {
    float *restrict column_sums = scratch, *restrict image = scratch + 2 * columns, slopes[BINS + 1];
    refine(rows, columns, iterations, mean, vector, scratch, scratch + columns);
    EACH(i, rows) image[i] = dot(columns, mean + i * columns, vector);
    const float norm = sqrtf(dot(rows, image, image));

    float largest = TINY, row_sum = TINY;
    long row = 0, column = 0;
    memset(column_sums, 0, columns * sizeof(float));
    EACH(i, rows) {
        const float *restrict line = std + i * columns;
        float sum = 0;
        EACH(j, columns) {
            sum += line[j] * line[j];
            column_sums[j] += line[j] * line[j];
            largest = fmaxf(largest, line[j]);
        }
        if (sum > row_sum) row_sum = sum, row = i;
    }
    EACH(j, columns) column = column_sums[j] > column_sums[column] ? j : column;
    const float row_norm = sqrtf(row_sum), column_norm = sqrtf(fmaxf(column_sums[column], TINY));
    const float per_std = BINS / largest;
    const float maximum = largest * expected_maximum(rows * columns, per_std, std, log_cdf, slope, slopes);
    const float bound = norm + row_norm + column_norm + maximum;

    if (squared) weight *= bound;
    EACH(i, rows) {
        const long k = i * columns;
        const float left = weight * (image[i] / fmaxf(norm, TINY));
        EACH(j, columns) mean_gradient[k + j] += left * vector[j];
        EACH(j, columns) std_gradient[k + j] += weight * slopes[(int)bin(std[k + j], per_std)];
        std_gradient[k + column] += weight / column_norm * std[k + column];
    }
    EACH(j, columns) std_gradient[row * columns + j] += weight / row_norm * std[row * columns + j];
    return squared ? (double)bound * bound / 2 : bound;
}

/* Adam if there is a `second` moment, else SGD, with momentum if there is a `first`. */
static inline void move(long start, long count, float rate, float correction, float momentum,
                        const float *restrict gradient, float *restrict values, float *restrict first,
                        float *restrict second) {
    if (second)
        EACH(j, count) {
            const long k = start + j;
            first[k] += (float)(1 - FIRST_DECAY) * (gradient[j] - first[k]);
            second[k] += (float)(1 - SECOND_DECAY) * (gradient[j] * gradient[j] - second[k]);
            values[k] -= rate * first[k] / (sqrtf(fmaxf(second[k], TINY)) * correction + (float)ADAM_EPSILON);
        }
    else if (first)
        EACH(j, count) values[start + j] -= rate * (first[start + j] = momentum * first[start + j] + gradient[j]);
    else
        EACH(j, count) values[start + j] -= rate * gradient[j];
}

void descend(long size, float power, float kl_weight, float precision, float momentum, const float *rate,
             float *restrict mean, float *restrict parameter, const float *restrict std,
             const float *restrict mean_gradient, const float *restrict std_gradient, float *mean_first,
             float *std_first, float *mean_second, float *std_second, float *mean_steps, float *std_steps,
             double *restrict sums) {
    float step = *rate, correction = 1, for_mean[BLOCK], for_parameter[BLOCK];
    if (mean_steps) {
        *std_steps = ++*mean_steps;
        step /= 1 - pow(FIRST_DECAY, *mean_steps);
        correction /= sqrt(1 - pow(SECOND_DECAY, *mean_steps));
    }
    const float decay = kl_weight * precision;
    sums[0] = sums[1] = 0;
    for (long start = 0; start < size; start += BLOCK) {
        const long count = size - start < BLOCK ? size - start : BLOCK;
        float squares = 0, log_stds = 0;
        EACH(j, count) {
            const long k = start + j;
            squares += mean[k] * mean[k] + std[k] * std[k];
            for_mean[j] = mean_gradient[k] + decay * mean[k];
            for_parameter[j] = std_gradient[k] + decay * std[k] - kl_weight / fmaxf(std[k], TINY);
        }
        if (power)
            EACH(j, count) for_parameter[j] *= power * std[start + j], log_stds += power * parameter[start + j];
        else {
            EACH(j, count) for_parameter[j] *= expf(parameter[start + j] - std[start + j]); /* The sigmoid. */
            EACH(j, count) log_stds += logf(std[start + j]);
        }
        sums[0] += squares, sums[1] += log_stds;
        move(start, count, step, correction, momentum, for_mean, mean, mean_first, mean_second);
        move(start, count, step, correction, momentum, for_parameter, parameter, std_first, std_second);
    }
}

/* The two passes over a layer's parameters that a fused step makes. kernels.py describes the arguments. */

#include <math.h>

static inline float softplus(float value) { return fmaxf(value, 0) + log1pf(expf(-fabsf(value))); }

/* Unsigned, so that the NaN of a diverged run cannot become an index outside the table. */
static inline unsigned bin(float std, float per_std, unsigned bins) {
    unsigned nearest = (int)(std * per_std + 0.5f);
    return nearest < bins ? nearest : bins;
}

double measure(int rows, int columns, int bins, float per_std, const float *restrict parameter,
               float *restrict variance, float *restrict row_sums, float *restrict column_sums, int *restrict counts,
               float *restrict std) {
    double log_stds = 0;
    for (int i = 0; i < rows; i++, parameter += columns, variance += columns) {
        float row_sum = 0, row_logs = 0;
        for (int j = 0; j < columns; j++) std[j] = softplus(parameter[j]);
        for (int j = 0; j < columns; j++) row_logs += logf(std[j]);
        for (int j = 0; j < columns; j++) {
            variance[j] = std[j] * std[j];
            row_sum += variance[j];
            column_sums[j] += variance[j];
        }
        /* Four histograms in turn: neighbours often share a bin, and each would wait for the other's count. */
        if (bins)
            for (int j = 0; j < columns; j++) counts[4 * bin(std[j], per_std, bins) + (j & 3)]++;
        row_sums[i] = row_sum;
        log_stds += row_logs;
    }
    return log_stds;
}

void descend(int rows, int columns, int bins, float per_std, float rate, float kl_weight, float precision,
             float *restrict mean, float *restrict parameter, const float *restrict variance,
             const float *restrict mean_gradient, const float *restrict variance_gradient, const float *restrict left,
             const float *restrict right, const float *restrict row_pull, const float *restrict column_pull,
             const float *restrict slopes, float *restrict slope) {
    const float decay = kl_weight * precision;
    for (long i = 0, k = 0; i < rows; i++, k += columns) {
        if (bins)
            for (int j = 0; j < columns; j++) slope[j] = slopes[bin(sqrtf(variance[k + j]), per_std, bins)];
        for (int j = 0; j < columns; j++)
            mean[k + j] -= rate * (mean_gradient[k + j] + decay * mean[k + j] + left[i] * right[j]);
        for (int j = 0; j < columns; j++) {
            float std = sqrtf(variance[k + j]);
            float pull = 2 * variance_gradient[k + j] + decay + row_pull[i] + column_pull[j];
            float std_gradient = pull * std - kl_weight / std + slope[j];
            parameter[k + j] -= rate * std_gradient / (1 + expf(-parameter[k + j]));
        }
    }
}

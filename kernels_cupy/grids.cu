// Gridding, Gridding Reverse and Cubic Feature Sampling. pcctool/ops/grids.py gives the contracts, and
// pcctool/ops/grids_cpu.py holds the twins. Grids are [x, y, z] with side S; corner 4a + 2b + c of a cell is at
// (x + a, y + b, z + c).

typedef long long i64;

constexpr float EMPTY_CELL = 1e-6f;
constexpr double WEIGHT_STEPS = 1073741824.0;  // 2^30

__device__ i64 thread_index() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

__device__ bool inside(int x, int y, int z, int size) {
    return 0 <= x && x < size && 0 <= y && y < size && 0 <= z && z < size;
}

__device__ i64 vertex(i64 batch, int x, int y, int z, int size) { return ((batch * size + x) * size + y) * size + z; }

struct Located {
    int lower;
    float fraction;
    __device__ float weight(int upper) const { return upper ? fraction : 1.0f - fraction; }
};

// Far and NaN coordinates get a cell wholly off the grid.
__device__ Located locate(float coordinate, int size) {
    float u = coordinate * (0.5f * size);
    if (!(fabsf(u) < size)) return {-2, 0.0f};
    float lower = floorf(u);
    return {(int)lower + size / 2, u - lower};
}

// One thread per point. Weights are multiples of 2^-30 summed in double, which is exact, so the order in which the
// atomic additions land cannot change the result.
extern "C" __global__ void __launch_bounds__(256) gridding_forward(
    i64 threads,
    const float* points,  // (B, N, 3)
    const bool* mask,     // (B, N)
    int n, int size,
    double* grid          // (B, S, S, S), zeroed
) {
    i64 point = thread_index();
    if (point >= threads || !mask[point]) return;
    const float* p = points + 3 * point;
    Located x = locate(p[0], size), y = locate(p[1], size), z = locate(p[2], size);
    i64 batch = point / n;
    for (int corner = 0; corner < 8; corner++) {
        int a = corner >> 2, b = corner >> 1 & 1, c = corner & 1;
        if (!inside(x.lower + a, y.lower + b, z.lower + c, size)) continue;
        double weight = x.weight(a) * y.weight(b) * z.weight(c);
        atomicAdd(grid + vertex(batch, x.lower + a, y.lower + b, z.lower + c, size),
                  rint(weight * WEIGHT_STEPS) / WEIGHT_STEPS);
    }
}

// One thread per point.
extern "C" __global__ void __launch_bounds__(256) gridding_backward(
    i64 threads,
    const float* points,     // (B, N, 3)
    const bool* mask,        // (B, N)
    const float* grad_grid,  // (B, S, S, S)
    int n, int size,
    float* grad_points       // (B, N, 3)
) {
    i64 point = thread_index();
    if (point >= threads) return;
    const float* p = points + 3 * point;
    Located x = locate(p[0], size), y = locate(p[1], size), z = locate(p[2], size);
    i64 batch = point / n;
    float gx = 0.0f, gy = 0.0f, gz = 0.0f;
    for (int corner = 0; corner < 8; corner++) {
        int a = corner >> 2, b = corner >> 1 & 1, c = corner & 1;
        if (!mask[point] || !inside(x.lower + a, y.lower + b, z.lower + c, size)) continue;
        float grad = grad_grid[vertex(batch, x.lower + a, y.lower + b, z.lower + c, size)] * (0.5f * size);
        gx += (a ? grad : -grad) * y.weight(b) * z.weight(c);
        gy += (b ? grad : -grad) * x.weight(a) * z.weight(c);
        gz += (c ? grad : -grad) * x.weight(a) * y.weight(b);
    }
    grad_points[3 * point] = gx;
    grad_points[3 * point + 1] = gy;
    grad_points[3 * point + 2] = gz;
}

struct Position {
    i64 batch;
    int x, y, z;
};

__device__ Position position(i64 index, int size) {
    i64 plane = index / (size * size);
    int within = (int)(index - plane * size * size);
    return {plane / size, (int)(plane % size), within / size, within % size};
}

// One thread per cell, which is named by its upper corner.
extern "C" __global__ void __launch_bounds__(256) reverse_forward(
    i64 threads,
    const float* grid,  // (B, S, S, S)
    int size,
    float* points,      // (B, S^3, 3)
    float* totals       // (B, S^3): the sum of the cell's vertices, or 0 if the cell is empty
) {
    i64 cell = thread_index();
    if (cell >= threads) return;
    Position at = position(cell, size);
    int x = at.x - 1, y = at.y - 1, z = at.z - 1;
    float values[8], total = 0.0f, px = 0.0f, py = 0.0f, pz = 0.0f;
    if (x >= 0 && y >= 0 && z >= 0) {
        for (int corner = 0; corner < 8; corner++) {
            values[corner] = grid[vertex(at.batch, x + (corner >> 2), y + (corner >> 1 & 1), z + (corner & 1), size)];
            total += values[corner];
        }
    }
    if (total >= EMPTY_CELL) {
        for (int corner = 0; corner < 8; corner++) {
            float weight = values[corner] / total;
            px += weight * (x + (corner >> 2) - size / 2);
            py += weight * (y + (corner >> 1 & 1) - size / 2);
            pz += weight * (z + (corner & 1) - size / 2);
        }
    } else {
        total = 0.0f;
    }
    float step = 2.0f / size;
    totals[cell] = total;
    points[3 * cell] = px * step;
    points[3 * cell + 1] = py * step;
    points[3 * cell + 2] = pz * step;
}

// One thread per vertex, which gathers from the eight cells around it and so needs no atomics.
extern "C" __global__ void __launch_bounds__(256) reverse_backward(
    i64 threads,
    const float* points,       // (B, S^3, 3)
    const float* totals,       // (B, S^3)
    const float* grad_points,  // (B, S^3, 3)
    int size,
    float* grad_grid           // (B, S, S, S)
) {
    i64 index = thread_index();
    if (index >= threads) return;
    Position at = position(index, size);
    float step = 2.0f / size, sum = 0.0f;
    float vx = (at.x - size / 2) * step, vy = (at.y - size / 2) * step, vz = (at.z - size / 2) * step;
    for (int corner = 0; corner < 8; corner++) {
        int x = at.x + (corner >> 2), y = at.y + (corner >> 1 & 1), z = at.z + (corner & 1);
        if (!inside(x, y, z, size)) continue;
        i64 cell = vertex(at.batch, x, y, z, size);
        if (totals[cell] == 0.0f) continue;
        const float *p = points + 3 * cell, *grad = grad_points + 3 * cell;
        sum += (grad[0] * (vx - p[0]) + grad[1] * (vy - p[1]) + grad[2] * (vz - p[2])) / totals[cell];
    }
    grad_grid[index] = sum;
}

__device__ int first_vertex(float coordinate, int size, int radius) {
    float half = 0.5f * size, u = coordinate * half + half;
    return fabsf(u) < size + radius ? (int)floorf(u) - radius + 1 : size;
}

// One thread per point and neighbouring vertex.
extern "C" __global__ void __launch_bounds__(256) sampling_vertices(
    i64 threads,
    const float* points,  // (B, N, 3)
    int n, int size, int radius,
    i64* vertices         // (B, N, (2 radius)^3): index into B * S^3 vertices, or -1 off the grid
) {
    i64 index = thread_index();
    if (index >= threads) return;
    Position offset = position(index, 2 * radius);
    const float* p = points + 3 * offset.batch;
    int x = first_vertex(p[0], size, radius) + offset.x;
    int y = first_vertex(p[1], size, radius) + offset.y;
    int z = first_vertex(p[2], size, radius) + offset.z;
    vertices[index] = inside(x, y, z, size) ? vertex(offset.batch / n, x, y, z, size) : -1;
}

// Each row is a weighted sum of vertices. One warp per row, so that neighbouring threads touch neighbouring channels.
extern "C" __global__ void __launch_bounds__(256) sampling_forward(
    i64 threads,
    const float* features,  // (B * S^3, C)
    const i64* vertices,    // (rows, terms)
    const float* weights,   // (rows, terms)
    int terms, int channels,
    float* sampled          // (rows, C)
) {
    if (thread_index() >= threads) return;
    i64 row = thread_index() / 32;
    for (int channel = threadIdx.x % 32; channel < channels; channel += 32) {
        float sum = 0.0f;
        for (i64 term = row * terms; term < (row + 1) * terms; term++)
            if (vertices[term] >= 0) sum += weights[term] * features[vertices[term] * channels + channel];
        sampled[row * channels + channel] = sum;
    }
}

// One warp per row.
extern "C" __global__ void __launch_bounds__(256) sampling_backward(
    i64 threads,
    const float* grad_sampled,  // (rows, C)
    const i64* vertices,        // (rows, terms)
    const float* weights,       // (rows, terms)
    int terms, int channels,
    float* grad_features        // (B * S^3, C), zeroed
) {
    if (thread_index() >= threads) return;
    i64 row = thread_index() / 32;
    for (int channel = threadIdx.x % 32; channel < channels; channel += 32) {
        float grad = grad_sampled[row * channels + channel];
        for (i64 term = row * terms; term < (row + 1) * terms; term++)
            if (vertices[term] >= 0) atomicAdd(grad_features + vertices[term] * channels + channel, weights[term] * grad);
    }
}

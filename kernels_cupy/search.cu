// Nearest neighbours and farthest-point sampling. pcctool/ops/search.py gives the contracts, search_cuda.py builds
// the tree and search_cpu.py holds the twins.
//
// The tree is a complete binary k-d tree: node 1 is the root, node i has children 2i and 2i + 1, and nodes
// `leaves` to 2 `leaves` - 1 hold `leaf_size` points each. Points with an index of M or more are padding.

typedef long long i64;

// A squared distance above an index. Non-negative floats order as their bits do, so one comparison also settles ties.
typedef unsigned long long Key;

constexpr Key NO_KEY = ~0ull;
constexpr int TILE = 128;     // the block size of knn_tiles
constexpr int BUCKETS = 512;  // the block size of farthest_points, and the most leaves it takes
constexpr int CHUNK = 128;    // points that a warp updates at a time

__device__ Key make_key(float distance, unsigned index) { return (Key)__float_as_uint(distance) << 32 | index; }

__device__ float key_distance(Key key) { return __uint_as_float((unsigned)(key >> 32)); }

// Coordinates are subtracted in their own type and squared in float, so a distance has seven digits at any position.
template <class Real>
struct Point {
    Real x, y, z;

    __device__ float distance(Point other) const {
        float dx = (float)(x - other.x), dy = (float)(y - other.y), dz = (float)(z - other.z);
        return dx * dx + dy * dy + dz * dz;
    }

    // Rounding cannot make this exceed the distance to a point inside the box.
    __device__ float box_distance(const Real* box) const {
        return distance(Point{clamp(x, box[0], box[3]), clamp(y, box[1], box[4]), clamp(z, box[2], box[5])});
    }

    __device__ static Real clamp(Real value, Real low, Real high) {
        return value < low ? low : value > high ? high : value;
    }
};

template <class Real>
__device__ Point<Real> point_at(const Real* points, i64 row) {
    return {points[3 * row], points[3 * row + 1], points[3 * row + 2]};
}

struct Result {  // one query's row of the output
    float* distances;
    i64* indices;
    int k;

    __device__ void store(int slot, Key key) const {
        distances[slot] = key_distance(key);
        indices[slot] = (i64)(key & 0xffffffffull);
    }
};

// The k <= K best keys in registers. Zeros fill the first K - k slots, so that every index is known when compiling.
template <int K>
struct InRegisters {
    Result result;
    Key keys[K];

    __device__ InRegisters(Result result) : result(result) {
#pragma unroll
        for (int i = 0; i < K; i++) keys[i] = i < K - result.k ? 0 : NO_KEY;
    }
    __device__ Key worst() const { return keys[K - 1]; }
    __device__ void insert(Key key) {
#pragma unroll
        for (int i = K - 1; i > 0; i--) keys[i] = key < keys[i - 1] ? keys[i - 1] : key < keys[i] ? key : keys[i];
        if (key < keys[0]) keys[0] = key;
    }
    __device__ void finish() const {
#pragma unroll
        for (int i = 0; i < K; i++)
            if (i >= K - result.k) result.store(i - (K - result.k), keys[i]);
    }
};

// Any number of best keys, kept where the indices will go.
struct InMemory {
    Result result;
    Key last;

    __device__ InMemory(Result result) : result(result), last(result.k ? NO_KEY : 0) {
        for (int i = 0; i < result.k; i++) result.indices[i] = (i64)NO_KEY;
    }
    __device__ Key worst() const { return last; }
    __device__ void insert(Key key) {
        int i = result.k - 1;
        for (; i > 0 && (Key)result.indices[i - 1] > key; i--) result.indices[i] = result.indices[i - 1];
        result.indices[i] = (i64)key;
        last = (Key)result.indices[result.k - 1];
    }
    __device__ void finish() const {
        for (int i = 0; i < result.k; i++) result.store(i, (Key)result.indices[i]);
    }
};

template <class Best>
__device__ void scan_tiles(Point<float> query, const float* reference, int m, Point<float>* tile, Result result) {
    Best best(result);
    for (int start = 0; start < m; start += TILE) {
        int count = m - start < TILE ? m - start : TILE;
        if ((int)threadIdx.x < count) tile[threadIdx.x] = point_at(reference, start + threadIdx.x);
        __syncthreads();
        for (int i = 0; i < count; i++) {
            Key key = make_key(query.distance(tile[i]), start + i);
            if (key < best.worst()) best.insert(key);
        }
        __syncthreads();
    }
    best.finish();
}

// One thread per query, with N rounded up to whole blocks so that a block serves one cloud. For small clouds.
extern "C" __global__ void __launch_bounds__(128) knn_tiles(
    i64 threads,
    const float* query,      // (B, N, 3)
    const float* reference,  // (B, M, 3)
    int n, int m, int k,
    float* distances,        // (B, N, k)
    i64* indices             // (B, N, k)
) {
    __shared__ Point<float> tile[TILE];
    int blocks = (n + TILE - 1) / TILE, point = blockIdx.x % blocks * TILE + threadIdx.x;
    i64 batch = blockIdx.x / blocks, row = batch * n + (point < n ? point : 0);
    Result result = {distances + row * k, indices + row * k, point < n ? k : 0};  // spare threads only load tiles
    reference += batch * m * 3;
    if (k == 1) scan_tiles<InRegisters<1>>(point_at(query, row), reference, m, tile, result);
    else if (k <= 16) scan_tiles<InRegisters<16>>(point_at(query, row), reference, m, tile, result);
    else scan_tiles<InMemory>(point_at(query, row), reference, m, tile, result);
}

template <class Real>
struct Tree {
    const Real* points;
    const int* order;
    const Real* boxes;
    const int* lowest;
    int m, leaves, leaf_size;

    // No point under the node has a smaller key. The index part lets a search skip crowds of duplicates.
    __device__ Key bound(Point<Real> query, int node) const {
        return make_key(query.box_distance(boxes + 6 * (i64)node), lowest[node]);
    }
};

template <class Best, class Real>
__device__ void walk_tree(Point<Real> query, Tree<Real> tree, Result result) {
    Best best(result);
    int pending[32], depth = 1;  // one node for each level at most, and node numbers have 31 bits
    pending[0] = 1;
    while (depth) {
        int node = pending[--depth];
        Key bound = tree.bound(query, node);
        while (bound < best.worst() && node < tree.leaves) {
            Key left = tree.bound(query, 2 * node), right = tree.bound(query, 2 * node + 1);
            node = 2 * node + (right < left);
            bound = right < left ? right : left;
            if ((right < left ? left : right) < best.worst()) pending[depth++] = node ^ 1;
        }
        if (bound >= best.worst()) continue;
        i64 start = (i64)(node - tree.leaves) * tree.leaf_size;
        for (i64 i = start; i < start + tree.leaf_size; i++) {
            Key key = make_key(query.distance(point_at(tree.points, i)), tree.order[i]);
            if (key < best.worst() && tree.order[i] < tree.m) best.insert(key);
        }
    }
    best.finish();
}

// Answers this thread's query. `batch` holds the trees of all B clouds, and `all` the results of all queries.
template <class Real>
__device__ void search_trees(i64 threads, const Real* query, int n, Tree<Real> batch, Result all) {
    i64 row = (i64)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= threads) return;
    i64 first = row / n * batch.leaves * batch.leaf_size, root = row / n * 2 * batch.leaves;
    Tree<Real> tree = {batch.points + 3 * first, batch.order + first, batch.boxes + 6 * root, batch.lowest + root,
                       batch.m, batch.leaves, batch.leaf_size};
    Result result = {all.distances + row * all.k, all.indices + row * all.k, all.k};
    if (all.k == 1) walk_tree<InRegisters<1>>(point_at(query, row), tree, result);
    else if (all.k <= 16) walk_tree<InRegisters<16>>(point_at(query, row), tree, result);
    else walk_tree<InMemory>(point_at(query, row), tree, result);
}

// One thread per query. For large clouds.
extern "C" __global__ void __launch_bounds__(128) knn_tree(
    i64 threads,
    const float* query,   // (B, N, 3)
    const float* points,  // (B, leaves * leaf_size, 3), in leaf order
    const int* order,     // (B, leaves * leaf_size): each point's index in the input
    const float* boxes,   // (B, 2 leaves, 6): each node's lower and upper corner
    const int* lowest,    // (B, 2 leaves): the lowest index under each node
    int leaves, int leaf_size, int n, int m, int k,
    float* distances,     // (B, N, k)
    i64* indices          // (B, N, k)
) {
    search_trees<float>(threads, query, n, {points, order, boxes, lowest, m, leaves, leaf_size}, {distances, indices, k});
}

// The same for float64 coordinates, such as a map's.
extern "C" __global__ void __launch_bounds__(128) knn_tree_double(
    i64 threads, const double* query, const double* points, const int* order, const double* boxes, const int* lowest,
    int leaves, int leaf_size, int n, int m, int k, float* distances, i64* indices
) {
    search_trees<double>(threads, query, n, {points, order, boxes, lowest, m, leaves, leaf_size}, {distances, indices, k});
}

__device__ Key warp_max(Key key) {
    for (int lanes = 16; lanes; lanes /= 2) {
        Key other = __shfl_xor_sync(0xffffffffu, key, lanes);
        if (other > key) key = other;
    }
    return key;
}

// One block per cloud and one thread per leaf. A leaf remembers its farthest point, and is updated only when the new
// sample can come closer to it than that. Keys hold the inverted index, so that ties go to the lowest; padding copies
// a real point and so never wins.
extern "C" __global__ void __launch_bounds__(512) farthest_points(
    i64 threads,
    const float* cloud,   // (B, M, 3)
    const float* points,  // (B, leaves * leaf_size, 3), in leaf order
    const int* order,     // (B, leaves * leaf_size)
    const float* boxes,   // (B, 2 leaves, 6)
    int leaves, int leaf_size, int m, int count,
    float* gaps,          // (B, leaves * leaf_size), infinite: each point's squared distance to the samples
    i64* chosen           // (B, count), zeroed
) {
    __shared__ Key farthest[BUCKETS], warp_farthest[BUCKETS / 32];
    __shared__ int stale[BUCKETS], stale_count;
    i64 batch = blockIdx.x, first = batch * leaves * leaf_size;
    int leaf = threadIdx.x, warp = leaf / 32, lane = leaf % 32, chunks = (leaf_size + CHUNK - 1) / CHUNK;
    farthest[leaf] = 0;
    if (leaf == 0) stale_count = 0;
    __syncthreads();
    unsigned latest = 0;
    for (int step = 1; step < count; step++) {
        Point<float> sample = point_at(cloud, batch * m + latest);
        if (leaf < leaves) {
            float reach = sample.box_distance(boxes + 6 * ((2 * batch + 1) * leaves + leaf));
            if (step == 1 || reach < key_distance(farthest[leaf])) {
                stale[atomicAdd(&stale_count, 1)] = leaf;
                farthest[leaf] = 0;
            }
        }
        __syncthreads();
        for (int job = warp; job < stale_count * chunks; job += BUCKETS / 32) {
            int target = stale[job / chunks], start = job % chunks * CHUNK;
            Key best = 0;
            for (int i = start + lane; i < start + CHUNK && i < leaf_size; i += 32) {
                i64 at = first + (i64)target * leaf_size + i;
                float gap = fminf(gaps[at], sample.distance(point_at(points, at)));
                gaps[at] = gap;
                Key key = make_key(gap, ~(unsigned)order[at]);
                if (key > best) best = key;
            }
            best = warp_max(best);
            if (lane == 0) atomicMax(farthest + target, best);
        }
        __syncthreads();
        Key best = warp_max(farthest[leaf]);
        if (lane == 0) warp_farthest[warp] = best;
        if (leaf == 0) stale_count = 0;
        __syncthreads();
        latest = ~(unsigned)warp_max(warp_farthest[lane % (BUCKETS / 32)]);
        if (leaf == 0) chosen[batch * count + step] = latest;
    }
}

// A kernel's own heap. The first argument names a defect or a correct use, and a second one mends a defect.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <string>

struct Node {
    Node *next;
    int value;
};

struct Shape {
    __device__ virtual int area() const = 0;
    __device__ virtual ~Shape() {}
};

struct Square : Shape {
    int side;
    __device__ Square(int side) : side(side) {}
    __device__ int area() const override { return side * side; }
};

// Keeps the optimiser from removing a block that it can see through.
template <class T> __device__ T *hidden(T *pointer) {
    asm volatile("" : "+v"(pointer)::"memory");
    return pointer;
}

__device__ int global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void fill(int *out, int size, int first, int end) {
    int *list = hidden((int *)malloc(size * sizeof(int)));
    for (int i = first; i < end; i++) list[i] = i;
    out[global_id()] = hidden(list)[0];
    free(list);
}

__global__ void fill_new(int *out, int size, int end) {
    char *text = hidden(new char[size]);
    for (int i = 0; i < end; i++) text[i] = i;
    out[global_id()] = hidden(text)[0];
    delete[] text;
}

// From HIP 6 on, the allocator is inlined for such a size.
__global__ void use_constant(int index, bool frees_early, bool frees_late) {
    int *list = hidden((int *)malloc(8000));
    if (frees_early) free(hidden(list));
    hidden(list)[index] = 1;
    if (frees_late) free(list);
}

__global__ void use_late(int *out, int size, bool mended) {
    int *old = hidden((int *)malloc(size));
    *old = 1;
    if (!mended) free(hidden(old));
    // A real heap may give the same block out again.
    int *fresh = hidden((int *)malloc(size));
    *fresh = 2;
    out[global_id()] = *hidden(old) + *hidden(fresh);
    if (mended) free(old);
    free(fresh);
}

__global__ void share(int *out, bool waits, bool all_free) {
    __shared__ int *table;
    if (threadIdx.x == 0) table = (int *)malloc(blockDim.x * sizeof(int));
    __syncthreads();
    table[threadIdx.x] = threadIdx.x;
    out[global_id()] = hidden(table)[threadIdx.x];
    if (waits) __syncthreads();
    if (threadIdx.x == 0 || all_free) free(table);
}

__global__ void free_inside(int step) {
    int *list = hidden((int *)malloc(64));
    free(hidden(list + step));
}

__global__ void free_argument(int *pointer) { free(pointer); }

__global__ void sum_half(int *out, int written) {
    int *list = hidden((int *)malloc(8 * sizeof(int)));
    for (int i = 0; i < written; i++) list[i] = i;
    if (hidden(list)[7] == 7) out[global_id()] = 1;
    free(list);
}

__global__ void build(Node **heads, int length) {
    Node *head = nullptr;
    for (int i = 0; i < length; i++) head = new Node{head, i};
    heads[global_id()] = head;
}

__global__ void walk(Node **heads, int *out) {
    int sum = 0;
    for (Node *node = heads[(global_id() + 65) % (gridDim.x * blockDim.x)]; node; node = node->next) sum += node->value;
    out[global_id()] = sum;
}

__global__ void tear_down(Node **heads, int kept) {
    Node *node = heads[global_id()];
    while (node && node->value >= kept) {
        Node *next = node->next;
        delete node;
        node = next;
    }
}

// Every size, from many waves, with lanes that take no part.
__global__ void churn(int *out, int rounds) {
    int id = global_id(), wrong = 0;
    for (int round = 0; round < rounds; round++) {
        if ((id + round) % 5 == 0) continue;
        size_t size = id == 7 ? 300000 : 1 + (id * 37 + round * 101) % 5000;
        unsigned char *bytes = hidden((unsigned char *)malloc(size));
        bytes[0] = bytes[size - 1] = id;
        wrong += hidden(bytes)[0] != (unsigned char)id || (size_t)bytes % 8 != 0;
        free(bytes);
    }
    Shape *shape = hidden<Shape>(new Square(id));
    wrong += shape->area() != id * id;
    delete shape;
    free(hidden<void>(nullptr));
    free(hidden(malloc(0)));
    if (id == 0) wrong += hidden(malloc(size_t(rounds) << 50)) != nullptr;
    out[id] = wrong;
}

// Each work-group hands a block to whichever comes next.
__global__ void hand_on(unsigned long long *mailbox, int *out) {
    int *own = (int *)malloc(sizeof(int));
    *own = 42;
    __threadfence();
    int *other = (int *)atomicExch(mailbox, (unsigned long long)own);
    __threadfence();
    out[global_id()] = other && *other != 42;
    free(other);
}

__global__ void free_pointer_at(int **place) { free(*place); }

int count_other_than(const int *out, int count, int expected) {
    int host[1024], wrong = 0;
    hipMemcpy(host, out, count * sizeof(int), hipMemcpyDeviceToHost);
    for (int i = 0; i < count; i++) wrong += host[i] != expected;
    return wrong;
}

int main(int argc, char **argv) {
    std::string name = argv[1];
    bool mended = argc > 2;
    int *out, wrong = 0;
    Node **heads;
    hipMalloc(&out, 1024 * sizeof(int));
    hipMalloc(&heads, 1024 * sizeof(Node *));
    if (name == "overrun") fill<<<2, 96>>>(out, 5, 0, mended ? 5 : 6);
    if (name == "long-overrun") fill<<<1, 1>>>(out, 4, 0, mended ? 4 : 3000);
    if (name == "underrun") fill<<<2, 96>>>(out, 16, mended ? 0 : -1, 16);
    if (name == "large-overrun") fill<<<1, 1>>>(out, 70000, 0, mended ? 70000 : 70001);
    if (name == "new-overrun") fill_new<<<1, 64>>>(out, 13, mended ? 13 : 14);
    if (name == "constant-overrun") use_constant<<<2, 2>>>(mended ? 1999 : 2000, false, true);
    if (name == "constant-stale") use_constant<<<2, 2>>>(0, !mended, mended);
    if (name == "constant-leak") use_constant<<<2, 2>>>(0, false, mended);
    if (name == "stale") use_late<<<2, 96>>>(out, 16, mended);
    if (name == "large-stale") use_late<<<1, 2>>>(out, 1 << 20, mended);
    if (name == "freed-under-others") share<<<1, 256>>>(out, mended, false);
    if (name == "freed-by-all") share<<<1, 256>>>(out, true, !mended);
    if (name == "free-inside") free_inside<<<1, 64>>>(mended ? 0 : 1);
    if (name == "free-of-buffer") free_argument<<<1, 1>>>(mended ? nullptr : out);
    if (name == "unwritten") sum_half<<<1, 64>>>(out, mended ? 8 : 4);
    if (name == "stale-in-next-kernel" || name == "leak" || name == "lists") {
        build<<<4, 256>>>(heads, 6);
        if (name == "stale-in-next-kernel" && !mended) tear_down<<<4, 256>>>(heads, 0);
        walk<<<4, 256>>>(heads, out);
        if (name != "stale-in-next-kernel" || mended) tear_down<<<4, 256>>>(heads, name == "leak" && !mended);
        if (name == "lists") wrong = count_other_than(out, 1024, 15);
    }
    if (name == "churn") {
        churn<<<4, 256>>>(out, 8);
        wrong = count_other_than(out, 1024, 0);
    }
    if (name == "hand-on") {
        hipMemset(heads, 0, sizeof(Node *));
        hand_on<<<200, 1>>>((unsigned long long *)heads, out);
        free_pointer_at<<<1, 1>>>((int **)heads);
        wrong = count_other_than(out, 200, 0);
    }
    hipFree(out);
    hipFree(heads);
    return wrong != 0;
}

// A template and a lambda in a target region, with a task that runs beside the host.
#include <omp.h>

#include <cstdio>
#include <vector>

template <class T, class F> void transform(std::vector<T> &values, F function) {
    T *data = values.data();
    size_t count = values.size();
#pragma omp target teams distribute parallel for num_teams(2) map(tofrom : data[ : count]) nowait
    for (size_t i = 0; i < count; i++) data[i] = function(data[i]);
#pragma omp taskwait
}

int main() {
    std::vector<float> values(700, 1.5f);
    transform(values, [](float x) { return omp_is_initial_device() ? 0 : x * x + 1; });
    int wrong = 0;
    for (float value : values) wrong += value != 3.25f;
    std::printf("%s, %d wrong\n", values[0] == 0 ? "on the host" : "on the device", wrong);
    return wrong != 0;
}

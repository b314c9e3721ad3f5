// Times NTL's matrix-vector product modulo a big number, for tests/benches/matrix.rs.
//
// Usage: ntl_matvec SIZE WIDTH RUNS
// It reads the modulus, the matrix and the vector as big-endian numbers of WIDTH bytes. It writes
// the product in the same way, and then the median time in milliseconds.
#include <NTL/mat_ZZ_p.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

NTL::ZZ read_number(long width) {
    std::vector<unsigned char> bytes(width);
    std::cin.read(reinterpret_cast<char*>(bytes.data()), width);
    std::reverse(bytes.begin(), bytes.end());
    return NTL::ZZFromBytes(bytes.data(), width);
}

void write_number(const NTL::ZZ& number, long width) {
    std::vector<unsigned char> bytes(width);
    NTL::BytesFromZZ(bytes.data(), number, width);
    std::reverse(bytes.begin(), bytes.end());
    std::cout.write(reinterpret_cast<char*>(bytes.data()), width);
}

int main(int count, char** arguments) {
    if (count != 4) return 2;
    const long size = std::stol(arguments[1]), width = std::stol(arguments[2]);
    NTL::ZZ_p::init(read_number(width));
    NTL::mat_ZZ_p matrix(NTL::INIT_SIZE, size, size);
    NTL::vec_ZZ_p vector(NTL::INIT_SIZE, size), product;
    for (long row = 0; row < size; row++)
        for (NTL::ZZ_p& entry : matrix[row]) NTL::conv(entry, read_number(width));
    for (NTL::ZZ_p& entry : vector) NTL::conv(entry, read_number(width));

    std::vector<double> times(std::stol(arguments[3]));
    for (double& time : times) {
        const auto start = std::chrono::steady_clock::now();
        NTL::mul(product, matrix, vector);
        time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
                   .count();
    }
    std::sort(times.begin(), times.end());
    for (const NTL::ZZ_p& entry : product) write_number(NTL::rep(entry), width);
    std::cout << times[times.size() / 2] << '\n';
}

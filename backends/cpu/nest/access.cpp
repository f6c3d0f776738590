#include "cpu/nest/access.h"

#include <cstring>
#include "base/platform/compiler.h"
#include "cpu/simd/rows.h"

namespace ingot::cpu {
namespace {

/// Calls `make` with an unsigned integer of the size of `dtype`.
template <class Make>
std::function<void(Frame&)> by_size(DType dtype, const Make& make) {
  switch (size_of(dtype)) {
    case 1:
      return make(std::uint8_t());
    case 2:
      return make(std::uint16_t());
    case 4:
      return make(std::uint32_t());
    default:
      return make(std::uint64_t());
  }
}

template <class T>
const T* row_of(const Frame& frame, Register source, std::int64_t row) {
  if (!source) return nullptr;
  return frame.values<T>(source.index) + (source.variation & kByRow ? row * frame.columns_of(source.variation) : 0);
}

template <class T>
void fill(T* to, std::int64_t count, T value) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) to[i] = value;
}

std::int64_t origin_of(const Address& address, const Frame& frame) {
  std::int64_t origin = address.constant;
  for (const auto& [index, coefficient] : address.uniform) origin += coefficient * *frame.values<std::int64_t>(index);
  return origin;
}

/// One row of a block in memory. Lanes outside [begin, end) are guarded off, as are those inside whose `mask` is zero.
struct Row {
  std::int64_t first, stride, begin, end;
  const std::int64_t* offsets;
  const std::uint8_t* mask = nullptr;

  Row(const Frame& frame, const Address& address, Register guard, std::int64_t origin, std::int64_t row,
      std::int64_t columns)
      : first(origin + row * address.row_stride), stride(address.column_stride), begin(0), end(columns) {
    if (address.by_row) first += *row_of<std::int64_t>(frame, address.by_row, row);
    offsets = row_of<std::int64_t>(frame, address.by_column, row);
    if (!guard) return;
    const auto* holds = row_of<std::uint8_t>(frame, guard, row);
    const void* first_true = std::memchr(holds, 1, frame.columns_of(guard.variation));
    if (!first_true) {
      end = 0;
    } else if (guard.variation & kByColumn) {
      begin = static_cast<const std::uint8_t*>(first_true) - holds;
      const auto* gap = static_cast<const std::uint8_t*>(std::memchr(first_true, 0, columns - begin));
      end = gap ? gap - holds : columns;
      if (!gap || !std::memchr(gap, 1, columns - end)) return;
      mask = holds;
      for (end = columns; holds[end - 1] == 0;) --end;
    }
  }

  bool regular() const { return !offsets && !mask; }
  bool active(std::int64_t lane) const { return !mask || mask[lane] != 0; }
  std::int64_t at(std::int64_t lane) const { return first + lane * stride + (offsets ? offsets[lane] : 0); }
};

template <class T>
void read(T* to, const T* tensor, const Row row, std::int64_t columns) {
  fill<T>(to, row.begin, 0);
  fill<T>(to + row.end, columns - row.end, 0);
  if (row.begin == row.end) return;
  if (!row.regular()) {
    for (std::int64_t i = row.begin; i < row.end; ++i) to[i] = row.active(i) ? tensor[row.at(i)] : 0;
  } else if (row.stride == 1) {
    std::memcpy(to + row.begin, tensor + row.at(row.begin), (row.end - row.begin) * sizeof(T));
  } else if (row.stride == 0) {
    fill(to + row.begin, row.end - row.begin, tensor[row.first]);
  } else {
#pragma GCC unroll 4
    for (std::int64_t i = row.begin; i < row.end; ++i) to[i] = tensor[row.first + i * row.stride];
  }
}

template <class T>
void write(T* tensor, const T* from, const Row row) {
  if (row.begin == row.end) return;
  if (row.regular() && row.stride == 1) {
    std::memcpy(tensor + row.at(row.begin), from + row.begin, (row.end - row.begin) * sizeof(T));
    return;
  }
  for (std::int64_t i = row.begin; i < row.end; ++i) {
    if (row.active(i)) tensor[row.at(i)] = from[i];
  }
}

bool is_dense(const Address& address, Register guard, std::int64_t rows, std::int64_t columns) {
  return !guard && !address.by_row && !address.by_column && (columns == 1 || address.column_stride == 1) &&
         (rows == 1 || address.row_stride == columns);
}

/// Whether the block's columns are what lies contiguous in the tensor.
template <class T>
bool is_transposed(const Address& address, Register guard, std::int64_t rows, std::int64_t columns) {
  return sizeof(T) == sizeof(float) && !guard && !address.by_row && !address.by_column && address.row_stride == 1 &&
         address.column_stride != 1 && std::min(rows, columns) >= 4;
}

}  // namespace

std::function<void(Frame&)> load_step(Register to, int buffer, const Address& address, Register guard, bool may_alias) {
  return by_size(to.dtype, [&]<class T>(T) {
    return [=](Frame& frame) {
      const std::int64_t rows = frame.rows_of(to.variation), columns = frame.columns_of(to.variation);
      const std::int64_t origin = origin_of(address, frame);
      T* tensor = static_cast<T*>(frame.buffers[buffer]);
      if (may_alias && is_dense(address, guard, rows, columns)) {
        frame.registers[to.index] = tensor + origin;
        return;
      }
      T* home = reinterpret_cast<T*>(frame.storage + frame.homes[to.index]);
      frame.registers[to.index] = home;
      if (is_transposed<T>(address, guard, rows, columns)) {
        return row_kernels().transpose(
            {reinterpret_cast<const float*>(tensor + origin), columns, rows, address.column_stride},
            reinterpret_cast<float*>(home), columns);
      }
      // The hardware cannot foresee where data sends each row.
      for (std::int64_t row = 0; row < rows && address.by_row && address.column_stride == 1; ++row) {
        const T* first =
            tensor + (origin + row * address.row_stride + frame.values<std::int64_t>(address.by_row.index)[row]);
        constexpr std::int64_t kLine = 64 / sizeof(T);
        for (std::int64_t at = 0; at < std::min(columns, 4 * kLine); at += kLine) platform::prefetch(first + at);
      }
      for (std::int64_t row = 0; row < rows; ++row) {
        read(home + row * columns, tensor, Row(frame, address, guard, origin, row, columns), columns);
      }
    };
  });
}

std::function<void(Frame&)> store_step(Register from, int buffer, const Address& address, Register guard) {
  return by_size(from.dtype, [&]<class T>(T) {
    return [=](Frame& frame) {
      std::int64_t rows = frame.rows_of(from.variation), columns = frame.columns_of(from.variation);
      const std::int64_t origin = origin_of(address, frame);
      T* tensor = static_cast<T*>(frame.buffers[buffer]);
      const T* values = frame.values<T>(from.index);
      if (is_dense(address, guard, rows, columns)) {
        std::memcpy(tensor + origin, values, rows * columns * sizeof(T));
        return;
      }
      if (is_transposed<T>(address, guard, rows, columns)) {
        return row_kernels().transpose({reinterpret_cast<const float*>(values), rows, columns, columns},
                                       reinterpret_cast<float*>(tensor + origin), address.column_stride);
      }
      for (std::int64_t row = 0; row < rows; ++row) {
        write(tensor, values + row * columns, Row(frame, address, guard, origin, row, columns));
      }
    };
  });
}

std::function<void(Frame&)> spread_step(Register to, Register from) {
  return by_size(to.dtype, [&]<class T>(T) {
    return [=](Frame& frame) {
      T* out = frame.values<T>(to.index);
      const T* in = frame.values<T>(from.index);
      if (from.variation == kUniform) return fill(out, frame.count(to.variation), *in);
      for (std::int64_t row = 0; row < frame.rows; ++row, out += frame.columns) {
        from.variation == kByRow ? fill(out, frame.columns, in[row])
                                 : static_cast<void>(std::memcpy(out, in, frame.columns * sizeof(T)));
      }
    };
  });
}

}  // namespace ingot::cpu

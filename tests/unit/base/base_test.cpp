#include <atomic>
#include <cmath>
#include <random>

#include "base/fail.h"
#include "base/npy.h"
#include "base/number.h"
#include "base/small_float.h"
#include "base/system.h"
#include "support/expectations.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;

double rounded(double value, DType to) { return convert({.real = value}, DType::f64, to).real; }

TEST(Number, EverySmallFloatSurvivesDecoding) {
  using enum DType;
  for (const auto& [dtype, patterns] : {std::pair(f16, 65536U),
                                        {bf16, 65536},
                                        {f8e4m3, 256},
                                        {f8e4m3fnuz, 256},
                                        {f8e5m2, 256},
                                        {f8e5m2fnuz, 256},
                                        {f8e8m0, 256},
                                        {f4e2m1, 16}}) {
    for (std::uint32_t bits = 0; bits < patterns; ++bits) {
      const double value = decode_small_float(bits, dtype);
      if (std::isnan(value)) continue;
      ASSERT_EQ(encode_small_float(value, dtype), bits) << name_of(dtype);
    }
  }
}

TEST(Number, RoundsToEvenAndOverflowsAsOnnxSays) {
  EXPECT_EQ(rounded(2049, DType::f16), 2048);
  EXPECT_EQ(rounded(2051, DType::f16), 2052);
  EXPECT_EQ(rounded(65519, DType::f16), 65504);
  EXPECT_EQ(rounded(65520, DType::f16), INFINITY);
  EXPECT_EQ(rounded(464, DType::f8e4m3), 448);
  EXPECT_TRUE(std::isnan(rounded(465, DType::f8e4m3)));
  EXPECT_EQ(rounded(240, DType::f8e4m3fnuz), 240);
  EXPECT_EQ(rounded(-1e9, DType::f8e5m2), -INFINITY);
  EXPECT_EQ(rounded(-100, DType::f4e2m1), -6);
}

TEST(Number, IntegersSaturateThenWrap) {
  const auto truncated = [](double value, DType to) { return convert({.real = value}, DType::f64, to).integer; };
  EXPECT_EQ(truncated(-2.9, DType::i32), -2);
  EXPECT_EQ(truncated(1e30, DType::i64), INT64_MAX);
  EXPECT_EQ(truncated(NAN, DType::i32), 0);
  EXPECT_EQ(truncated(300, DType::u8), 44);
  EXPECT_EQ(truncated(9, DType::i4), -7);
}

TEST(Tensor, FastConversionsEqualTheDefinition) {
  std::mt19937 random(1);
  const Tensor wide(DType::f32, {600001});
  for (std::uint32_t& bits : wide.values<std::uint32_t>()) bits = random() & (random() % 2 == 0 ? ~0U : ~0xfffU);
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const Tensor back = wide.to(dtype).to(DType::f32);
    const std::span<float> before = wide.values<float>(), after = back.values<float>();
    for (std::size_t i = 0; i < before.size(); ++i) {
      ASSERT_TRUE(std::isnan(before[i]) ? std::isnan(after[i]) : after[i] == rounded(before[i], dtype)) << before[i];
    }
  }
}

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_THAT([] { Tensor(DType::f32, {2, -1}); }, fails(ErrorCode::invalid_argument, "[2, -1]"));
  EXPECT_THAT([] { Tensor(DType::f32, {INT64_MAX, 4}); }, fails(ErrorCode::out_of_memory, "limit"));
}

std::string npy(std::string_view header, std::string_view data) {
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + std::string(header) +
         std::string(data);
}

Tensor parse(std::string_view file) { return parse_npy(std::as_bytes(std::span(file))); }

TEST(Npy, ReadsFortranOrderAndBigEndian) {
  const Tensor tensor =
      parse(npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }", {"\0\1\0\4\0\2\0\5\0\3\1\0", 12}));
  EXPECT_THAT(tensor.shape(), ElementsAre(2, 3));
  EXPECT_THAT(tensor.values<std::int16_t>(), ElementsAre(1, 2, 3, 4, 5, 256));
}

TEST(Npy, RefusesWhatItCannotRead) {
  const std::string file = npy("{'descr': '|u1', 'fortran_order': False, 'shape': (3,), }", "abc");
  for (std::size_t size = 0; size < file.size(); ++size) {
    EXPECT_THAT([&] { parse(file.substr(0, size)); }, fails(ErrorCode::invalid_argument, "damaged"));
  }
  EXPECT_THAT([] { parse(npy("{'descr': '<U3', 'fortran_order': False, 'shape': (), }", "")); },
              fails(ErrorCode::unsupported, "<U3"));
}

TEST(System, ParallelForDoesEachJobOnceAndPassesOnAFailure) {
  std::atomic<std::size_t> sum = 0;
  parallel_for(10, [&](std::size_t i) { parallel_for(10, [&](std::size_t j) { sum += 10 * i + j; }); });
  EXPECT_EQ(sum, 4950);
  EXPECT_THAT([] { parallel_for(10, [](std::size_t) { fail(ErrorCode::io, "oops"); }); }, fails(ErrorCode::io, "oops"));
}

TEST(Device, IsParsedOrRefused) {
  EXPECT_EQ(Device::parse("cuda:2"), Device::cuda(2));
  EXPECT_EQ(Device::parse("1").name(), "cuda:1");
  for (const char* text : {"", "gpu", "cuda:", "-1", "1x"}) {
    EXPECT_THAT([&] { Device::parse(text); }, fails(ErrorCode::invalid_argument, "not a device"));
  }
}

}  // namespace
}  // namespace ingot::test

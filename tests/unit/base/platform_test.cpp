#include "base/platform/platform.h"

#include <atomic>
#include <thread>

#include "base/system.h"
#include "support/expectations.h"

namespace ingot::test {
namespace {

TEST(Platform, ReadsWritesAndMapsAFileWithAUnicodeName) {
  const TemporaryFolder folder;
  const std::filesystem::path file = folder.path() / std::string("модель-模型.engine");
  write_atomically(file, std::array{std::as_bytes(std::span("ingot", 5))});
  EXPECT_EQ(std::filesystem::directory_iterator(folder.path())->path().filename(),
            std::filesystem::path(u8"модель-模型.engine"));
  EXPECT_TRUE(std::ranges::equal(map_file(file).bytes, std::as_bytes(std::span("ingot", 5))));
  EXPECT_THAT([&] { read_file(file.string() + "2"); }, fails(ErrorCode::io, "模型.engine2", "No such file"));
}

TEST(Platform, KnowsAFileUnderAnotherName) {
  const TemporaryFolder folder;
  const std::filesystem::path file = folder.write("file", "a"), link = folder.path() / "link";
  EXPECT_EQ(platform::identity_of(link), std::nullopt);
  std::filesystem::create_hard_link(file, link);
  EXPECT_EQ(platform::identity_of(link).value(), platform::identity_of(file));
  EXPECT_NE(platform::identity_of(folder.write("other", "a")), platform::identity_of(file));
}

TEST(Platform, GivesWholePagesOfZerosOrNothing) {
  const std::shared_ptr<void> pages = platform::allocate_pages(3 * platform::page_bytes());
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(pages.get()) % platform::page_bytes(), 0);
  EXPECT_EQ(static_cast<const char*>(pages.get())[3 * platform::page_bytes() - 1], 0);
  EXPECT_EQ(platform::allocate_pages(std::size_t{1} << 62), nullptr);
}

TEST(Platform, FindsItsLibrariesAndNamesOneThatItCannotOpen) {
  const std::string core = platform::library_name("ingot_core");
  const std::filesystem::path file = platform::file_of_library(platform::loaded_library(core.c_str()));
  EXPECT_EQ(file.filename(), core);
  EXPECT_THAT(platform::library_files(), testing::Contains(file));
  EXPECT_EQ(platform::find_symbol(platform::open_library(file), "no_such_function"), nullptr);

  const TemporaryFolder folder;
  EXPECT_THAT([&] { platform::open_library(folder.write("damaged.dll", "text")); },
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("damaged.dll")));
}

TEST(Platform, WakesAThreadThatSleepsOnAWord) {
  std::atomic<std::int32_t> word = 0, seen = 0;
  std::jthread sleeper([&] {
    while (word == 0) platform::sleep_while(&word, 0);
    seen = word.load();
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  word = 7;
  platform::wake_sleepers(&word);
  sleeper.join();
  EXPECT_EQ(seen, 7);
}

}  // namespace
}  // namespace ingot::test

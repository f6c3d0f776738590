#ifndef _WIN32
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <chrono>

#include "base/cache.h"
#include "base/file_image.h"
#include "support/expectations.h"

#ifndef _WIN32
namespace {
std::function<void(int descriptor)> on_sync;
}

// Takes the place of the C library's.
extern "C" int fsync(int descriptor) {  // NOLINT(readability-inconsistent-declaration-parameter-name)
  if (on_sync) on_sync(descriptor);
  return static_cast<int>(syscall(SYS_fsync, descriptor));
}
#endif

namespace ingot::test {
namespace {

namespace fs = std::filesystem;

std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
std::string text_of(const fs::path& file) { return text_of(read_file(file).bytes); }
void save(const fs::path& file, std::string_view text) {
  write_atomically(file, std::array{std::as_bytes(std::span(text))});
}

TEST(Saving, ReplacesAFileAndLeavesNothingElse) {
  const TemporaryFolder folder;
  const fs::path file = folder.write("file", "old");
  const std::span<const std::byte> piece = std::as_bytes(std::span("new!", 4));
  write_atomically(file, std::vector{piece, piece});
  EXPECT_EQ(text_of(file), "new!new!");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
  EXPECT_THAT([&] { save(folder.path() / "no/file", ""); }, fails(ErrorCode::io, "no/file", "No such file"));
  EXPECT_THAT([&] { read_file(folder.path()); }, fails(ErrorCode::io, "is a folder"));
}

#ifndef _WIN32
int mode_of(const fs::path& file) { return static_cast<int>(fs::status(file).permissions()); }

TEST(Saving, KeepsTheModeOfAFileAndGivesANewOneTheUsual) {
  const TemporaryFolder folder;
  const fs::path file = folder.write("file", "old");
  save(folder.path() / "new", "new");
  EXPECT_EQ(mode_of(folder.path() / "new"), mode_of(file));
  for (const int mode : {0600, 0640, 0666, 0755, 0400}) {
    fs::permissions(file, static_cast<fs::perms>(mode));
    save(file, "new");
    EXPECT_EQ(mode_of(file), mode);
  }
}

TEST(Saving, KeepsTheOwner) {
  const TemporaryFolder folder;
  const fs::path file = folder.write("file", "old");
  if (chown(file.c_str(), 1234, 5678) != 0) GTEST_SKIP() << "Only root can give a file away";
  save(file, "new");
  struct stat status{};
  stat(file.c_str(), &status);
  EXPECT_EQ(status.st_uid, 1234);
  EXPECT_EQ(status.st_gid, 5678);
}

TEST(Saving, WritesThroughLinksEvenToAFileThatIsNotThereYet) {
  const TemporaryFolder folder;
  const fs::path link = folder.path() / "link", loop = folder.path() / "loop";
  fs::create_directory(folder.path() / "store");
  fs::create_symlink("store/latest", link);
  fs::create_symlink("real", folder.path() / "store/latest");
  for (const char* text : {"first", "second"}) {
    save(link, text);
    EXPECT_TRUE(fs::is_symlink(link));
    EXPECT_EQ(text_of(folder.path() / "store/real"), text);
  }
  fs::create_symlink("loop", loop);
  EXPECT_THAT([&] { save(loop, ""); }, fails(ErrorCode::io, "loop", "symbolic links"));
}

TEST(Saving, SyncsAPrivateFileBeforeTheRenameAndItsFolderAfter) {
  const TemporaryFolder folder;
  const fs::path file = folder.write("file", "old");
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  std::vector<std::string> synced;
  on_sync = [&](int descriptor) {
    const fs::path opened = fmt::format("/proc/self/fd/{}", descriptor);
    const std::string what = fs::equivalent(opened, folder.path()) ? "folder" : text_of(opened);
    synced.push_back(fmt::format("{} {:o} while {}", what, mode_of(opened), text_of(file)));
  };
  save(file, "new");
  on_sync = nullptr;
  EXPECT_THAT(synced, testing::ElementsAre("new 600 while old", "folder 700 while new"));
}
#endif

class Cache : public testing::Test {
 protected:
  static fs::path store(const char* kind, int key, std::size_t kib = 300) {
    const fs::path file = cache_directory() / kind / digest(std::to_string(key));
    const std::vector<std::byte> bytes(kib << 10);
    write_cached(file, std::array{std::span(bytes)});
    return file;
  }

  static fs::path aged(const fs::path& file, int hours) {
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(hours));
    return file;
  }

  TemporaryFolder folder_;
  Variable place_{"INGOT_CACHE_DIR", folder_.path().string()}, limit_{"INGOT_CACHE_MIB", "1"};
};

TEST_F(Cache, IsNeverInTheCurrentFolderUnlessAskedFor) {
  for (const char* value : {"", "relative"}) {
    const Variable own("INGOT_CACHE_DIR", ""), shared("XDG_CACHE_HOME", value), home("HOME", value);
    EXPECT_TRUE(cache_directory().is_absolute()) << cache_directory();
  }
}

#ifndef _WIN32
TEST_F(Cache, IsPrivate) {
  const Variable own("INGOT_CACHE_DIR", ""), shared("XDG_CACHE_HOME", ""), home("HOME", folder_.path());
  const fs::path root = folder_.path() / ".cache/ingot";
  EXPECT_EQ(mode_of(store("plans", 0)), 0600);
  EXPECT_EQ(mode_of(root), 0700);
  EXPECT_EQ(mode_of(root / "plans"), 0700);
  fs::permissions(root, fs::perms::all);
  store("plans", 1);
  EXPECT_EQ(mode_of(root), 0700);
}

TEST_F(Cache, LeavesTheModeOfAFolderThatTheUserNamed) {
  fs::permissions(folder_.path(), fs::perms::all);
  EXPECT_EQ(mode_of(store("plans", 0).parent_path()), 0700);
  EXPECT_EQ(mode_of(folder_.path()), 0777);
}
#endif

TEST_F(Cache, DropsWhatWasUsedLeastRecently) {
  const fs::path read_again = aged(store("kernels", 0), 3), idle = aged(store("plans", 1), 2);
  const fs::path recent = aged(store("kernels", 2), 1);
  read_cached(read_again);
  const fs::path latest = store("kernels", 3);
  EXPECT_FALSE(fs::exists(idle));
  for (const fs::path& file : {read_again, recent, latest}) EXPECT_TRUE(fs::exists(file));
}

TEST_F(Cache, StaysWithinItsLimit) {
  for (int key = 0; key < 100; ++key) {
    store("kernels", key, 1 + key % 50);
    std::size_t total = 0;
    for (const auto& entry : fs::directory_iterator(folder_.path() / "kernels")) total += entry.file_size();
    ASSERT_LE(total, 1 << 20);
  }
  EXPECT_THAT([] { store("plans", 0, 1025); }, fails(ErrorCode::io, "INGOT_CACHE_MIB"));
}

TEST_F(Cache, DeletesOnlyItsOwnKernelsAndPlans) {
  const fs::path first = aged(store("plans", 0), 1), record = aged(store("trusted", 0), 9);
  const fs::path notes = aged(folder_.write("plans/notes.txt", "mine"), 9), link = first.parent_path() / digest("link");
  const fs::path left_over = aged(folder_.write("plans/.ingot-0123456789abcdef.part", "half"), 9);
  platform::kIsWindows ? static_cast<void>(fs::create_directory(link)) : fs::create_symlink(notes, link);
  store("plans", 1, 1000);
  for (const fs::path& file : {first, left_over}) EXPECT_FALSE(fs::exists(file)) << file;
  for (const fs::path& file : {record, notes, link}) EXPECT_TRUE(fs::exists(file)) << file;
}

TEST_F(Cache, SaysWhenItsLimitIsNoNumber) {
  const Variable limit("INGOT_CACHE_MIB", "2G");
  const Warnings warnings;
  EXPECT_TRUE(fs::exists(store("plans", 0, 3000)));
  EXPECT_THAT(warnings.messages, testing::ElementsAre(testing::HasSubstr("INGOT_CACHE_MIB")));
}

class Image : public testing::Test {
 protected:
  Image() { image_.set_aside(image_.contents().bytes.subspan(100)); }

  const std::string original_ = std::string(5 << 20, 'a');
  TemporaryFolder folder_;
  fs::path file_ = folder_.write("file", original_);
  FileImage image_{file_};
};

TEST_F(Image, LetsItsFileBeReplaced) {
  save(file_, "new");
  image_.check_unchanged();
  EXPECT_TRUE(text_of(image_.contents().bytes) == original_);
}

TEST_F(Image, NoticesAChangeThatKeepsTheSizeAndTime) {
  if (!platform::Descriptor::kCanStandIn) GTEST_SKIP() << "It never relies on its file";
  const auto time = fs::last_write_time(file_);
  folder_.write("file", std::string(original_.size(), 'b'));
  fs::last_write_time(file_, time);
  EXPECT_THAT([&] { image_.check_unchanged(); }, fails(ErrorCode::io, "has been written over"));
}

TEST_F(Image, NeedsItsFileNoMoreOnceChecked) {
  image_.check_unchanged();
  fs::resize_file(file_, 0);
  image_.check_unchanged();
  EXPECT_TRUE(text_of(image_.contents().bytes) == original_);
}

}  // namespace
}  // namespace ingot::test

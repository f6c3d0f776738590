#include <algorithm>
#include <cctype>
#include <functional>
#include <iterator>
#include <limits>
#include <map>
#include <numeric>
#include <ranges>
#include <sstream>

#include "common/values.h"
#include "engines.h"
#include "score.h"
#include "text_file.h"

namespace ingot_tools::harness {
namespace {

constexpr std::size_t kPositionsTried = 20, kLongestAnswer = 30;

/// Where a token lies in its passage, in bytes. `end` is 0 for a token that is not of the passage.
struct TokenPlace {
  std::int32_t begin, end;
  std::int32_t
      may_start;  ///< Of the samples that share a token, only the one where it is most central may start there.
};

struct Logits {
  float start, end;
};

struct Question {
  std::string passage;
  std::vector<std::string> answers;
};

/// A line is a number, a passage and its answers, parted by tabs.
std::map<int, Question> read_questions(const std::filesystem::path& file) {
  std::map<int, Question> questions;
  for (const Line& line : read_lines(file)) {
    std::vector<std::string> fields;
    for (const auto field : std::views::split(line.text, '\t')) fields.emplace_back(field.begin(), field.end());
    if (fields.size() < 3) fail("{}: a line must have a number, a passage and answers, parted by tabs", line.place);
    questions[parse_number(fields[0], 0)] = {fields[1], {fields.begin() + 2, fields.end()}};
  }
  return questions;
}

/// Without punctuation and articles. The text is in lower case already.
std::vector<std::string> words_of(std::string text) {
  std::erase_if(text, [](unsigned char letter) { return std::ispunct(letter) != 0; });
  std::istringstream stream(text);
  std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
  std::erase_if(words, [](const std::string& word) { return word == "a" || word == "an" || word == "the"; });
  return words;
}

double f1_of(std::vector<std::string> given, std::vector<std::string> right) {
  std::ranges::sort(given);
  std::ranges::sort(right);
  std::vector<std::string> shared;
  std::ranges::set_intersection(given, right, std::back_inserter(shared));
  return shared.empty() ? 0 : 2.0 * shared.size() / (given.size() + right.size());
}

std::vector<std::size_t> likeliest(std::span<const Logits> logits, float Logits::* which) {
  std::vector<std::size_t> positions(logits.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, std::greater(), [&](std::size_t at) { return logits[at].*which; });
  positions.resize(std::min(positions.size(), kPositionsTried));
  return positions;
}

/// A long passage is several samples, whose label in the map is their question. Its answer is the best span of any.
class AnswerScore final : public Score {
 public:
  AnswerScore(const SampleMap& map, const std::filesystem::path& truth)
      : question_of_(map.labels),
        questions_(read_questions(truth / "questions.txt")),
        places_(ingot::Tensor::load(truth / "tokens.npy")) {
    const ingot::Extents& shape = places_.shape();
    if (places_.dtype() != ingot::DType::i32 || !fits(shape, {-1, -1, 3}) || shape[0] < std::ssize(map.names) ||
        map.labels.empty() ||
        !std::ranges::all_of(map.labels, [this](int each) { return questions_.contains(each); })) {
      fail("--truth_path: {} is not for the samples of this map. ingot-mlperf-prepare writes both", truth.string());
    }
  }

  std::string summary() const override {
    double exact = 0, f1 = 0;
    for (const auto& [number, span] : best_) {
      const std::vector<std::string> given = words_of(span.text);
      double best = 0;
      bool is_exact = false;
      for (const std::string& answer : questions_.at(number).answers) {
        best = std::max(best, f1_of(given, words_of(answer)));
        is_exact |= given == words_of(answer);
      }
      f1 += best;
      exact += is_exact ? 1 : 0;
    }
    return fmt::format("F1={:.3f}%, exact_match={:.3f}%, questions={}", 100 * f1 / best_.size(),
                       100 * exact / best_.size(), best_.size());
  }

 private:
  struct Span {
    float logit = -std::numeric_limits<float>::infinity();
    std::string text;
  };

  void count(mlperf::QuerySampleIndex sample, const ingot::Tensor& response) override {
    const ingot::Tensor floats = response.to(ingot::DType::f32);
    const std::span<const Logits> logits = records<Logits>(floats);
    const std::span<const TokenPlace> places = records<TokenPlace>(rows(places_, sample, 1));
    const std::string& passage = questions_.at(question_of_[sample]).passage;
    const std::vector<std::size_t> ends = likeliest(logits, &Logits::end);
    Span& best = best_[question_of_[sample]];
    for (const std::size_t start : likeliest(logits, &Logits::start)) {
      for (const std::size_t end : ends) {
        if (end < start || end - start >= kLongestAnswer || end >= places.size()) continue;
        const float logit = logits[start].start + logits[end].end;
        if (places[start].may_start == 0 || places[end].end == 0 || logit <= best.logit) continue;
        best = {logit, passage.substr(places[start].begin, places[end].end - places[start].begin)};
      }
    }
  }

  const std::vector<int>& question_of_;
  std::map<int, Question> questions_;
  ingot::Tensor places_;
  std::map<int, Span> best_;
};

}  // namespace

std::unique_ptr<Score> answer_score(const SampleMap& map, const std::filesystem::path& truth) {
  return truth.empty() ? nullptr : std::make_unique<AnswerScore>(map, truth);
}

}  // namespace ingot_tools::harness

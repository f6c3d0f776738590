#include "serve/http/generate.h"

#include <fmt/ranges.h>

#include <cmath>
#include <set>

#include "serve/protocol/text_stream.h"

namespace ingot_tools::serve::http {
namespace {

constexpr std::int64_t kUsualTokens = 128;
constexpr std::size_t kMostStops = 16, kLongestStop = 256;
/// More than any tokenizer's mean, so that text which cannot fit is refused before it is encoded.
constexpr std::size_t kMostBytesForEachToken = 64;

struct TextRequest {
  std::optional<std::string> id;
  std::string text;
  bool chat = false, repeats_input = false;
  std::optional<std::int64_t> max_tokens;
  Sampling sampling;
  std::vector<std::string> stops;
};

/// Triton's back ends take them in "parameters" or beside the text.
json::value parameters_in(const Fields& request) {
  static const std::set<std::string_view> kKnown{
      "chat", "exclude_input_in_output", "max_tokens", "seed", "stop", "stream", "temperature", "top_k", "top_p"};
  json::object parameters = request.object("parameters").all();
  for (const auto& [name, value] : request.all()) {
    if (name != "id" && name != "text_input" && name != "parameters") parameters.emplace(name, value);
  }
  for (const auto& [name, value] : parameters) {
    if (!kKnown.contains(name))
      fail("the parameter {} is not supported. The parameters are {::}", excerpt(name), kKnown);
  }
  return parameters;
}

std::vector<std::string> stops_in(const Fields& parameters) {
  const json::value* one = parameters.find("stop");
  std::vector<std::string> stops;
  for (const json::value& stop : one != nullptr && one->is_string() ? json::array(1, *one) : parameters.array("stop")) {
    if (!stop.is_string() || stop.get_string().empty() || stop.get_string().size() > kLongestStop ||
        stops.size() == kMostStops)
      parameters.needs("stop", fmt::format("at most {} strings of 1 to {} bytes", kMostStops, kLongestStop));
    stops.emplace_back(stop.get_string());
  }
  return stops;
}

TextRequest read_text_request(const json::value& document) {
  const Fields fields(document, "the request");
  if (!fields.text("text_input")) fields.needs("text_input", "a string");
  const json::value given = parameters_in(fields);
  const Fields parameters(given, "the request");
  const Sampling sampling{parameters.number("temperature").value_or(0), parameters.number("top_p").value_or(1),
                          parameters.count("top_k").value_or(0), parameters.count("seed")};
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0) parameters.needs("temperature", "0 or more");
  if (!(sampling.top_p > 0 && sampling.top_p <= 1)) parameters.needs("top_p", "above 0 and at most 1");
  return {.id = fields.text("id"),
          .text = *fields.text("text_input"),
          .chat = parameters.flag("chat").value_or(false),
          .repeats_input = !parameters.flag("exclude_input_in_output").value_or(true),
          .max_tokens = parameters.count("max_tokens"),
          .sampling = sampling.temperature > 0 ? sampling : Sampling(),
          .stops = stops_in(parameters)};
}

std::shared_ptr<Sequence> sequence_for(Model& model, const TextRequest& request) {
  if (request.text.size() > kMostBytesForEachToken * model.most_tokens)
    fail("text_input is too long for the {} tokens that this model takes (--max-tokens)", model.most_tokens);
  ingot::Tokens prompt = model.tokenizer->encode(request.text, request.chat);
  if (prompt.empty()) fail("text_input has no tokens. Give some text to continue");
  const std::int64_t room = model.most_tokens - std::ssize(prompt);
  if (request.max_tokens.value_or(1) > room) {
    fail("a prompt of {} tokens and max_tokens of {} are over the {} that this model takes (--max-tokens)",
         prompt.size(), request.max_tokens.value_or(1), model.most_tokens);
  }
  return std::make_shared<Sequence>(std::move(prompt), request.max_tokens.value_or(std::min(kUsualTokens, room)),
                                    request.sampling);
}

json::object text_answer(const Model& model, const TextRequest& request, std::string_view text,
                         std::string_view ending) {
  json::object answer{{"model_name", model.name}, {"model_version", model.version}, {"text_output", text}};
  if (request.id) answer["id"] = *request.id;
  if (!ending.empty()) answer["finish_reason"] = ending;
  return answer;
}

/// However the request ends, its row is given up and it is counted.
struct Attendance {
  ~Attendance() {
    sequence->end("stop");
    model.statistics.add_request(has_succeeded, sequence->arrived);
  }
  Model& model;
  std::shared_ptr<Sequence> sequence;
  bool has_succeeded = false;
};

}  // namespace

Awaitable<std::optional<Answer>> generate(Service& service, Connection& connection, std::shared_ptr<Model> model,
                                          json::value document, bool streams) {
  if (!model->decoders) fail("{:?} is not a language model. POST to its /infer", model->name);
  const TextRequest request = read_text_request(document);
  const std::shared_ptr<Sequence> sequence =
      co_await result_on<std::shared_ptr<Sequence>>(service.tokenizing, [&] { return sequence_for(*model, request); });
  Attendance attendance{*model, sequence};
  TextStream stream(*model->tokenizer, request.stops, request.repeats_input ? sequence->tokens() : ingot::Tokens());
  model->decoders->submit(sequence);

  const bool needs_text_early = streams || !request.stops.empty();
  std::string text = request.repeats_input ? request.text : "";
  ingot::Tokens tokens;
  std::string_view ending;
  while (ending.empty()) {
    const Sequence::News news = co_await result_of<Sequence::News>(std::bind_front(&Sequence::await_news, sequence));
    if (connection.has_hung_up()) throw boost::system::system_error(asio::error::eof);
    ending = news.ending;
    tokens.insert(tokens.end(), news.tokens.begin(), news.tokens.end());
    if (!needs_text_early && ending.empty()) continue;
    text += co_await result_on<std::string>(service.tokenizing, [&] { return stream.add(tokens, !ending.empty()); });
    tokens.clear();
    if (stream.has_stopped()) ending = "stop";
    if (!streams || (text.empty() && ending.empty())) continue;
    std::string event = json_text(text_answer(*model, request, std::exchange(text, ""), ending));
    co_await connection.send_event(std::move(event));
  }
  attendance.has_succeeded = true;
  if (streams) co_return std::nullopt;
  co_return json_answer(text_answer(*model, request, text, ending));
}

}  // namespace ingot_tools::serve::http

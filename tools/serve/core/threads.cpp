#include "serve/core/threads.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <thread>
#include <vector>

namespace ingot_tools::serve {

struct Threads::State {
  boost::asio::io_context context;
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> keep_running{context.get_executor()};
  std::vector<std::jthread> threads;
};

Threads::Threads(int count) : state_(std::make_unique<State>()) {
  for (int i = 0; i < count; ++i) state_->threads.emplace_back([&context = state_->context] { context.run(); });
}

Threads::~Threads() { state_->context.stop(); }

void Threads::post(std::function<void()> task) { boost::asio::post(state_->context, std::move(task)); }

boost::asio::io_context& Threads::context() { return state_->context; }

}  // namespace ingot_tools::serve

// Lets a connection's coroutine wait for work on other threads.
#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "serve/core/refusal.h"
#include "serve/core/threads.h"

namespace ingot_tools::serve::http {

namespace asio = boost::asio;

/// Each connection has one, so its code needs no locks.
using Strand = asio::strand<asio::io_context::executor_type>;
template <class T = void>
using Awaitable = asio::awaitable<T, Strand>;
inline constexpr asio::use_awaitable_t<Strand> kAwaited;

/// Calls `start`, which must either throw or see that its argument is called.
template <class T>
Awaitable<T> result_of(std::function<void(Done<T>)> start) {
  const auto begin = [start = std::move(start)](auto handler) {
    const auto held = std::make_shared<decltype(handler)>(std::move(handler));
    const Done<T> resume = [held, strand = asio::get_associated_executor(*held)](const std::exception_ptr& error,
                                                                                 T result) {
      asio::dispatch(strand, [=, result = std::move(result)]() mutable { (*held)(error, std::move(result)); });
    };
    try {
      start(resume);
    } catch (...) {
      resume(std::current_exception(), T());
    }
  };
  return asio::async_initiate<decltype(kAwaited), void(std::exception_ptr, T)>(begin, kAwaited);
}

/// Runs `work` on other threads, because it may block.
template <class T>
Awaitable<T> result_on(Threads& threads, std::function<T()> work) {
  return result_of<T>([&threads, work = std::move(work)](const Done<T>& done) {
    threads.post([=] {
      T result;
      std::exception_ptr error;
      try {
        result = work();
      } catch (...) {
        error = std::current_exception();
      }
      done(error, std::move(result));
    });
  });
}

}  // namespace ingot_tools::serve::http

// INGOT_API marks what ingot.dll exports. On Linux, cmake/exports.map lists the same.
#pragma once

#if !defined(_WIN32)
#define INGOT_API
#elif defined(INGOT_BUILDING)
#define INGOT_API __declspec(dllexport)
#else
#define INGOT_API __declspec(dllimport)
#endif

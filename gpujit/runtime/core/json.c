#include "core/json.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 2, 3))) static void append(Json *json, const char *format, ...) {
  size_t room = json->length < json->size ? json->size - json->length : 0;
  va_list arguments;
  va_start(arguments, format);
  json->length += vsnprintf(room ? json->buffer + json->length : NULL, room, format, arguments);
  va_end(arguments);
}

/* The length of the well-formed UTF-8 sequence that starts with a byte past ASCII, or 0. */
static int sequenceLength(const unsigned char *text) {
  unsigned lead = text[0];
  if (lead < 0xC2 || lead > 0xF4)
    return 0;
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  int length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  for (int i = 1; i < length; i++, low = 0x80, high = 0xBF)
    if (text[i] < low || text[i] > high)
      return 0;
  return length;
}

static void appendString(Json *json, const char *value) {
  append(json, "\"");
  for (const unsigned char *text = (const unsigned char *)value; *text;) {
    int length = *text < 0x80 ? 1 : sequenceLength(text);
    if (!length)
      append(json, "\\ufffd");
    else if (*text < 0x20)
      append(json, "\\u%04x", *text);
    else
      append(json, "%s%.*s", *text == '"' || *text == '\\' ? "\\" : "", length, text);
    text += length ? length : 1;
  }
  append(json, "\"");
}

static void startItem(Json *json, const char *key) {
  if (json->depth)
    append(json, "%s\n%*s", json->has_items ? "," : "", 2 * json->depth, "");
  json->has_items = true;
  if (key) {
    appendString(json, key);
    append(json, ": ");
  }
}

void gpurt_jsonOpen(Json *json, const char *key, char bracket) {
  startItem(json, key);
  append(json, "%c", bracket);
  json->depth++;
  json->has_items = false;
}

void gpurt_jsonClose(Json *json, char bracket) {
  json->depth--;
  if (json->has_items)
    append(json, "\n%*s", 2 * json->depth, "");
  append(json, "%c", bracket);
  json->has_items = true;
}

void gpurt_jsonString(Json *json, const char *key, const char *value) {
  startItem(json, key);
  appendString(json, value);
}

void gpurt_jsonCount(Json *json, const char *key, uint64_t value) {
  startItem(json, key);
  append(json, "%" PRIu64, value);
}

/* Printed from integers, because %f follows the program's locale. */
void gpurt_jsonMilliseconds(Json *json, const char *key, uint64_t nanoseconds) {
  startItem(json, key);
  append(json, "%" PRIu64 ".%06" PRIu64, nanoseconds / 1000000, nanoseconds % 1000000);
}

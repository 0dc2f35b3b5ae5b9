#include "databake/base/json_name.h"

#include "databake/base/text.h"

json_t *json_of_name(const char *name)
{
	SCOPED(buffer) printable = { 0 };

	if (text_is_utf8(name))
		return json_string(name);
	text_add_printable(&printable, name);
	return json_string(printable.data);
}

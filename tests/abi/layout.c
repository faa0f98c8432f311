#include "layout.h"

#include <onnxopt.h>

#define FACT(expression)                                                                           \
    {                                                                                              \
#expression, expression                                                                    \
    }
#define FIELD(type, field) FACT(offsetof(type, field)), FACT(sizeof(((type *)0)->field))

/* The size of onnxopt_diagnostic is not among them, since it may grow at its end. */
const layout_fact LAYOUT[] = {
    FACT(sizeof(onnxopt_attribute)),
    FACT(_Alignof(onnxopt_attribute)),
    FIELD(onnxopt_attribute, name),
    FIELD(onnxopt_attribute, kind),
    FIELD(onnxopt_attribute, f),
    FIELD(onnxopt_attribute, i),
    FIELD(onnxopt_attribute, s),
    FIELD(onnxopt_attribute, floats),
    FIELD(onnxopt_attribute, ints),
    FIELD(onnxopt_attribute, count),
    FIELD(onnxopt_diagnostic, status),
    FIELD(onnxopt_diagnostic, message),
    FIELD(onnxopt_diagnostic, file),
    FIELD(onnxopt_diagnostic, line),
    FIELD(onnxopt_diagnostic, column),
    FIELD(onnxopt_diagnostic, source_line),
    FIELD(onnxopt_diagnostic, place),
    FIELD(onnxopt_diagnostic, why),
    FIELD(onnxopt_diagnostic, hint),
    FACT(ONNXOPT_OK),
    FACT(ONNXOPT_ERROR_MODEL),
    FACT(ONNXOPT_ERROR_PASS),
    FACT(ONNXOPT_ERROR_USAGE),
    FACT(ONNXOPT_ERROR_IO),
    FACT(ONNXOPT_ERROR_LIMIT),
    FACT(ONNXOPT_ERROR_MEMORY),
    FACT(ONNXOPT_ERROR_INTERNAL),
    FACT(ONNXOPT_ATTRIBUTE_FLOAT),
    FACT(ONNXOPT_ATTRIBUTE_INT),
    FACT(ONNXOPT_ATTRIBUTE_STRING),
    FACT(ONNXOPT_ATTRIBUTE_FLOATS),
    FACT(ONNXOPT_ATTRIBUTE_INTS),
    {0},
};

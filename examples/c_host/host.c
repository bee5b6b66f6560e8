/* Embeds CPython, gives a model the op Cube as a C function, and runs it on this program's own arrays.

       cc host.c $(python3-config --includes --ldflags --embed) -o host && ./host model.pbtxt */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

enum { COUNT = 4 };
static float input[COUNT] = {1, 2, 3, 4}, cubes[COUNT], output[COUNT];
static PyObject *numpy;

/* An example may stop at the first error. A real host would report it, and release each reference. */
static PyObject *must(PyObject *result) {
    if (!result) PyErr_Print(), exit(1);
    return result;
}

/* An array over the memory itself. */
static PyObject *wrap(float *data, int access) {
    PyObject *view = must(PyMemoryView_FromMemory((char *)data, COUNT * sizeof(float), access));
    return must(PyObject_CallMethod(numpy, "frombuffer", "Ns", view, "float32"));
}

static PyObject *cube(PyObject *self, PyObject *node) {
    PyObject *inputs = must(PyObject_GetAttrString(node, "inputs"));
    Py_buffer x;
    int failed = PyObject_GetBuffer(PyList_GetItem(inputs, 0), &x, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
    Py_DECREF(inputs);
    if (failed) return NULL;
    const float *values = x.buf;
    int fits = x.len == sizeof cubes && strcmp(x.format, "f") == 0;
    printf("Cube reads %s\n", values == input ? "the host's own array" : "a copy");
    for (int i = 0; fits && i < COUNT; i++)
        cubes[i] = values[i] * values[i] * values[i];
    PyBuffer_Release(&x);
    return fits ? wrap(cubes, PyBUF_READ) : PyErr_Format(PyExc_ValueError, "Cube takes %d floats", COUNT);
}

int main(int argc, char **argv) {
    static PyMethodDef definition = {"cube", cube, METH_O, NULL};
    if (argc != 2) return fprintf(stderr, "usage: %s MODEL\n", argv[0]), 2;
    Py_Initialize();
    numpy = must(PyImport_ImportModule("numpy"));
    PyObject *tailrace = must(PyImport_ImportModule("tailrace"));
    must(PyObject_CallMethod(tailrace, "register_op", "sN", "Cube", must(PyCFunction_New(&definition, NULL))));
    PyObject *model = must(PyObject_CallMethod(tailrace, "load", "s", argv[1]));
    must(PyObject_CallMethod(model, "predict", "N{sN}", wrap(input, PyBUF_READ), "y", wrap(output, PyBUF_WRITE)));
    for (int i = 0; i < COUNT; i++)
        printf("%g\n", output[i]);
    must(PyObject_CallMethod(model, "close", NULL));
    return Py_FinalizeEx() ? 1 : 0;
}

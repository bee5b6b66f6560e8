/* The one extension module. It holds every module of pyx/, and makes each when tailrace._core's importer asks. */
#include <Python.h>

/* setup.py writes modules.h, with a line MODULE("name", its_init_function) for each. */
#define MODULE(name, init) PyMODINIT_FUNC init(void);
#include "modules.h"
#undef MODULE

static const struct {
    const char *name;
    PyObject *(*init)(void);
} MODULES[] = {
#define MODULE(name, init) {name, init},
#include "modules.h"
#undef MODULE
};

static PyObject *index_of(PyObject *self, PyObject *name) {
    for (size_t i = 0; i < sizeof MODULES / sizeof *MODULES; i++)
        if (PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, MODULES[i].name) == 0)
            return PyLong_FromSize_t(i);
    Py_RETURN_NONE;
}

static PyObject *create(PyObject *self, PyObject *args) {
    Py_ssize_t index;
    PyObject *spec;
    if (!PyArg_ParseTuple(args, "nO", &index, &spec)) return NULL;
    if ((size_t)index >= sizeof MODULES / sizeof *MODULES)
        return PyErr_Format(PyExc_IndexError, "there is no module %zd", index);
    PyModuleDef *definition = (PyModuleDef *)MODULES[index].init();
    return definition ? PyModule_FromDefAndSpec(definition, spec) : NULL;
}

static PyObject *execute(PyObject *self, PyObject *module) {
    PyModuleDef *definition = PyModule_GetDef(module);
    if (!definition || PyModule_ExecDef(module, definition) < 0) return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef FUNCTIONS[] = {
    {"index_of", index_of, METH_O, NULL},
    {"create", create, METH_VARARGS, NULL},
    {"execute", execute, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef LIBRARY = {PyModuleDef_HEAD_INIT, "tailrace._core.library", NULL, 0, FUNCTIONS};

PyMODINIT_FUNC PyInit_library(void) { return PyModuleDef_Init(&LIBRARY); }

package rest_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	rest "github.com/graftmq/graftmq/transports/http"
)

var api = sync.OnceValue(func() *openapi3.T { return must(openapi3.NewLoader().LoadFromFile("openapi.yaml")) })

func parameterNames(operation *openapi3.Operation, in string) []string {
	var names []string
	for _, p := range operation.Parameters {
		if p.Value.In == in {
			names = append(names, p.Value.Name)
		}
	}
	return names
}

func sameSet(t *testing.T, what string, got, want []string) {
	t.Helper()
	equal(t, what, fmt.Sprint(slices.Sorted(slices.Values(got))), fmt.Sprint(slices.Sorted(slices.Values(want))))
}

func TestOpenAPIDescribesTheRoutes(t *testing.T) {
	t.Parallel()
	r := start(t, brokertest.Options{})
	equal(t, "what is served", r.expect(http.StatusOK, http.MethodGet, "/ibmmq/rest/v1/openapi.yaml", "").body, string(must(os.ReadFile("openapi.yaml"))))
	if err := must(openapi3.NewLoader().LoadFromFile("openapi.yaml")).Validate(t.Context()); err != nil {
		t.Fatal(err)
	}

	var described []string
	fill := strings.NewReplacer("{qmgr}", "QM1", "{queue}", "ORDERS", "{topic}", "a/b", "{subscription}", "s")
	for path, item := range api().Paths.Map() {
		for method, operation := range item.Operations() {
			described = append(described, method+" "+path)
			if operation.OperationID == "describe" {
				continue
			}
			// A route lists its parameters when it is given one that it lacks.
			refusal := r.refused(http.StatusBadRequest, sdk.ReasonOptionsError, method, "/ibmmq/rest/v3"+fill.Replace(path)+"?unheard=of", "")
			_, taken, _ := strings.Cut(refusal.Message, "this route takes ")
			sameSet(t, operation.OperationID, parameterNames(operation, "query"), strings.Fields(strings.NewReplacer(",", "", "none", "").Replace(taken)))
		}
	}
	sameSet(t, "operations", described, rest.Operations())
	publish := api().Paths.Value("/messaging/qmgr/{qmgr}/topic/{topic}/message").Post
	sameSet(t, "headers", parameterNames(publish, "header"), append(rest.RequestHeaders(), csrf))
}

// checkDocumented holds an answer's status, headers and JSON to the description of its route.
func checkDocumented(t *testing.T, request *http.Request, got answer) {
	t.Helper()
	item := api().Paths.Value(rest.RouteOf(request.URL.EscapedPath()))
	if item == nil || item.GetOperation(request.Method) == nil {
		return
	}
	responses := item.GetOperation(request.Method).Responses
	response := responses.Status(got.status)
	if got.status >= 400 && strings.Contains(*responses.Default().Value.Description, fmt.Sprint(got.status)) {
		response = responses.Default()
	}
	if response == nil {
		t.Fatalf("%s %s: the status %d is not described", request.Method, request.URL.Path, got.status)
	}
	undescribed := got.header.Clone()
	for name := range response.Value.Headers {
		undescribed.Del(name)
	}
	for name := range undescribed {
		if strings.HasPrefix(name, "Ibm-") || strings.HasPrefix(name, "Graftmq-") {
			t.Errorf("the header %s is not described", name)
		}
	}
	if content := response.Value.Content["application/json"]; content != nil {
		checkSchema(t, content.Schema, got.body)
	}
}

func checkSchema(t *testing.T, schema *openapi3.SchemaRef, text string) {
	t.Helper()
	var value any
	err := json.Unmarshal([]byte(text), &value)
	if err == nil {
		err = schema.Value.VisitJSON(value)
	}
	if err != nil {
		t.Errorf("%.300s: %v", text, err)
	}
}

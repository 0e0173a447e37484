package release_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestReleasedNamesRemain(t *testing.T) {
	t.Parallel()
	for kind, c := range map[string]struct {
		list func(*testing.T, version) []string
		// samples show that list finds each sort of name, since an empty list would pass.
		samples []string
	}{
		"flags":    {listFlags, []string{"graftmq store backup", "graftmq pub --retain", "graftmq -v", "graftmq get $GRAFTMQ_SERVER"}},
		"settings": {listSettings, []string{"limits.memory", "transports.mqtt.max_in_flight", "storage.wal.reserve_bytes", "selectors.cel.cost_limit"}},
		"MQSC": {listMQSC, []string{
			"RESET CHANNEL", "DEFINE QLOCAL NOREPLACE", "RESET CLUSTER ACTION(PROMOTE)", "QUEUE MAXDEPTH", "QUEUE MSGDLVSQ(FIFO)",
			"QUEUE STGCLASS", "short form QL",
		}},
		"routes": {listRoutes, []string{"GET /readyz", "GET /ibmmq/rest/v1/messaging/qmgr/{}/queue/{}/message with query wait"}},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			before, now := c.list(t, released), c.list(t, current)
			for _, sample := range c.samples {
				if !slices.Contains(before, sample) {
					t.Errorf("%q is not among the %d names found in the release", sample, len(before))
				}
			}
			for _, name := range before {
				if !slices.Contains(now, name) {
					t.Errorf("the release has %q, which is gone", name)
				}
			}
			t.Logf("the release has %d names, and this source %d", len(before), len(now))
		})
	}
}

// captures returns the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func prefixed(prefix string, names []string) []string {
	result := make([]string, len(names))
	for i, name := range names {
		result[i] = prefix + name
	}
	return result
}

// listFlags reads every command's help, for its subcommands, its flags, and the variables that stand in for flags.
func listFlags(t *testing.T, v version) (names []string) {
	var visit func(path ...string)
	visit = func(path ...string) {
		command := strings.Join(append([]string{"graftmq"}, path...), " ")
		names = append(names, command)
		_, help, _ := strings.Cut(v.run(t, "", slices.Concat(path, []string{"--help"})...), "Usage:\n")
		for _, section := range strings.Split(help, "\n\n")[1:] {
			switch heading, body, _ := strings.Cut(section, ":\n"); heading {
			case "Flags", "Global Flags":
				for _, pattern := range []string{`(?m)^  (?:-\w, |    )(--[\w-]+)`, `(?m)^  (-\w),`, `(\$GRAFTMQ_\w+)`} {
					names = append(names, prefixed(command+" ", captures(pattern, body))...)
				}
			case "Examples", "Aliases":
			default:
				for _, subcommand := range captures(`(?m)^  ([a-z][\w-]*) `, body) {
					visit(slices.Concat(path, []string{subcommand})...)
				}
			}
		}
	}
	visit()
	return names
}

// listSettings asks `graftmq config`. A plugin names its own settings only when it refuses an unknown one.
func listSettings(t *testing.T, v version) (names []string) {
	for _, entry := range decodeLines(t, v.run(t, "", "config", "--json")) {
		names = append(names, entry["key"].(string))
	}
	transports := captures(`transports\.(\w+)\.enabled`, strings.Join(names, " "))
	transports = slices.DeleteFunc(transports, func(name string) bool { return name == "grpc" })
	for _, plugin := range v.startBroker(t, "QM1", brokertest.Options{Listeners: transports}).Plugins() {
		var options brokertest.Options
		section := string(plugin.Kind) + "s." + plugin.Name + "."
		switch plugin.Kind {
		case "storage":
			section, options.Settings = "storage."+plugin.Name+".", []string{"storage.plugin=" + plugin.Name}
		case "auth":
			section, options.Settings = "auth."+plugin.Name+".", []string{"auth.plugins=" + plugin.Name}
		case "transport":
			options.Listeners = []string{plugin.Name}
		}
		options.Settings = append(options.Settings, section+"unheard_of=1")
		err := v.newBroker(t, "QM1", options).TryStart()
		if err == nil || !strings.Contains(err.Error(), "this plugin has ") {
			t.Fatalf("the %s broker does not list the settings of %s: %v", v, section, err)
		}
		if own := captures(`this plugin has ([\w., ]+)`, err.Error())[0]; own != "none" {
			names = append(names, prefixed(section, strings.Split(own, ", "))...)
		}
	}
	return names
}

// listMQSC reads the reference page, which a test of internal/admin holds to the tables that the broker runs on.
func listMQSC(t *testing.T, v version) []string {
	root := repositoryRoot
	if v == released {
		root = releasedSource(t)
	}
	page, err := os.ReadFile(filepath.Join(root, "docs", "mqsc-reference.md"))
	check(t, err)
	sections := strings.Split(strings.ReplaceAll(string(page), "\r\n", "\n"), "\n## ")
	names := prefixed("short form ", captures("`([A-Z]+)` [A-Z]+[,.]", sections[0]))
	for _, section := range sections[1:] {
		heading, body, _ := strings.Cut(section, "\n")
		for _, row := range captures("(?m)^\\| (`.*) \\|$", body) {
			cells := strings.Split(row, " | ")
			name := captures("^`([A-Z0-9_ ]+)", cells[0])[0]
			if heading == "Commands" {
				names = append(append(names, name), prefixed(name+" ", listOptions(cells[2]))...)
			} else {
				names = append(names, withValues(heading+" "+name, cells[1])...)
			}
		}
		for _, list := range captures(`(?m)^(?:Also stored|Always blank).*?: (.*)`, body) {
			names = append(names, prefixed(heading+" ", captures(keyword, list))...)
		}
	}
	return names
}

const keyword = `\b([A-Z][A-Z0-9_]*)\b`

// listOptions reads spellings such as `NOREPLACE\|REPLACE` and `REPOS(NO\|YES)`.
func listOptions(cell string) (names []string) {
	for _, spelling := range captures("`([A-Z][^`]*)`", cell) {
		options, values, _ := strings.Cut(spelling, "(")
		for _, option := range captures(keyword, options) {
			names = append(names, withValues(option, values)...)
		}
	}
	return names
}

func withValues(name, values string) []string {
	names := []string{name}
	for _, value := range captures(keyword, values) {
		names = append(names, name+"("+value+")")
	}
	return names
}

// listRoutes reads the OpenAPI file that a broker serves, which a test of transports/http holds to the routes, and
// tries the routes that are beside the console.
func listRoutes(t *testing.T, v version) (names []string) {
	b := v.startBroker(t, "QM1", brokertest.Options{Listeners: []string{"http", "console"}})
	get := func(listener, path string) (body []byte, found bool) {
		response, err := http.Get("http://" + b.Address(listener) + path)
		check(t, err)
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
		check(t, err)
		return body, response.StatusCode == http.StatusOK
	}
	for _, path := range []string{"/", "/healthz", "/readyz", "/metrics"} {
		if _, found := get("console", path); found {
			names = append(names, "GET "+path)
		}
	}
	for _, base := range []string{"/ibmmq/rest/v1", "/ibmmq/rest/v2", "/ibmmq/rest/v3"} {
		description, found := get("http", base+"/openapi.yaml")
		if !found {
			continue
		}
		api, err := openapi3.NewLoader().LoadFromData(description)
		check(t, err)
		for path, item := range api.Paths.Map() {
			// No client sees what a part of the path is called.
			path = base + regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "{}")
			for method, operation := range item.Operations() {
				names = append(names, method+" "+path)
				for _, parameter := range slices.Concat(item.Parameters, operation.Parameters) {
					if p := parameter.Value; p.In != openapi3.ParameterInPath {
						names = append(names, method+" "+path+" with "+p.In+" "+p.Name)
					}
				}
			}
		}
	}
	return names
}

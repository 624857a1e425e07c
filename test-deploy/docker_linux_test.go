package deploy

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
)

func instruction(name string) string {
	all := regexp.MustCompile(`(?m)^`+name+` (.*)`).FindAllStringSubmatch(deployed("docker/Dockerfile"), -1)
	return all[len(all)-1][1]
}

func TestTheImageRunsOneNodeByDefault(t *testing.T) {
	onSite(t, func(s *site) {
		if instruction("USER") != fmt.Sprint(owner, ":", owner) || instruction("ENTRYPOINT") != `["holdfast"]` || !strings.HasSuffix(instruction("COPY"), " "+programPath) {
			t.Error("the Dockerfile's user or program is not the one that these tests run")
		}
		var args []string
		check(json.Unmarshal([]byte(instruction("CMD")), &args))
		m := s.newMachine("container", instruction("VOLUME"))
		m.start(instruction("WORKDIR"), []string{"HOLDFAST_REQUIREPASS=" + password}, args)
		client := s.client(m.ip + ":" + instruction("EXPOSE"))
		harness.Eventually(t, "the node saves", func() bool { return client.Save(t.Context()).Err() == nil })
	})
}

func TestTheImageIsBuiltFromEveryPackageThatItNeeds(t *testing.T) {
	t.Parallel()
	kept := string(must(os.ReadFile("../.dockerignore")))
	for _, path := range strings.Fields(run(t, "..", "go", "list", "-deps", "./cmd/holdfast")) {
		inside, ours := strings.CutPrefix(path, "github.com/holdfast-kv/holdfast/")
		if top, _, _ := strings.Cut(inside, "/"); ours && !strings.Contains(kept, "\n!"+top+"\n") {
			t.Errorf(".dockerignore leaves out %s", inside)
		}
	}
}

type composition struct {
	Configs  map[string]struct{ File string }
	Services map[string]service
}

type service struct {
	Command     []string
	Environment map[string]string
	Configs     []struct{ Source, Target string }
	Volumes     []struct{ Target string }
	Healthcheck struct{ Test []string }
	Ports       []struct {
		HostIP    string `json:"host_ip"`
		Published string
		Target    int
	}
}

func (s service) env() (env []string) {
	for name, value := range s.Environment {
		env = append(env, name+"="+value)
	}
	return env
}

func TestTheComposeFileFormsAClusterBehindNAT(t *testing.T) {
	compose := harness.Tool(t, "docker-compose")
	onSite(t, func(s *site) {
		var file composition
		check(json.Unmarshal([]byte(run(t, "../deploy/docker", "env", "-u", "HOLDFAST_ARCHIVE", "HOLDFAST_HOST="+gateway, "HOLDFAST_CLUSTER_SECRET="+secret, "HOLDFAST_REQUIREPASS="+password,
			compose, "config", "--format", "json")), &file))
		create := file.Services["create"]
		delete(file.Services, "create")
		containers := map[*machine]service{}
		for name, service := range file.Services {
			m := s.newMachine(name, instruction("VOLUME"))
			if name != "proxy" && service.Volumes[0].Target != instruction("VOLUME") {
				t.Errorf("%s keeps its data in no volume of its own", name)
			}
			for _, config := range service.Configs {
				writeFile(m.path(config.Target), deployed("docker/"+filepath.Base(file.Configs[config.Source].File)))
			}
			for _, port := range service.Ports {
				forward(t, port.HostIP+":"+port.Published, fmt.Sprint(m.ip, ":", port.Target))
			}
			containers[m] = service
		}
		creator := s.newMachine("create")
		s.publishNames()
		for m, service := range containers {
			m.start(instruction("WORKDIR"), service.env(), service.Command)
		}
		creator.succeed(create.env(), create.Command)
		for m, service := range containers {
			if m.name != "archiver" {
				m.awaitOK(service.Healthcheck.Test[len(service.Healthcheck.Test)-1])
			}
		}
		if err := creator.start("/", create.env(), create.Command).Wait(); err != nil {
			t.Errorf("creating again, as a second compose up does: %v", err)
		}
		s.awaitArchiving("http://127.0.0.1:9379/")

		s.names.Clear() // A client outside resolves no service's name.
		client := s.clusterClient(gateway + ":7001")
		writeKeys(t, client)
		if nodes := client.ClusterNodes(t.Context()).Val(); strings.Count(nodes, " "+gateway+":") != 6 {
			t.Errorf("clients are sent to:\n%s", nodes)
		}
		plain := s.client(gateway + ":6379")
		readKeys(t, plain)
		creator.succeed(create.env(), []string{"failover", gateway + ":7001", "--yes"})
		readKeys(t, client)
		readKeys(t, plain)
		if _, page := harness.Get("http://127.0.0.1:9379/"); !strings.Contains(page, "sentinel-3:26379") || !strings.Contains(page, ":6379</code>") {
			t.Errorf("the published status page is: %s", page)
		}
	})
}

// forward publishes a port, as Docker's proxy does.
func forward(t *testing.T, from, to string) {
	listener := must(net.Listen("tcp", from))
	t.Cleanup(func() { listener.Close() })
	pipe := func(dst, src net.Conn) {
		_, _ = io.Copy(dst, src) // Any end closes both.
		dst.Close()
		src.Close()
	}
	go func() {
		for {
			outer, err := listener.Accept()
			if err != nil {
				return
			}
			if inner, err := net.Dial("tcp", to); err != nil {
				outer.Close()
			} else {
				go pipe(inner, outer)
				go pipe(outer, inner)
			}
		}
	}()
}

package deploy

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.yaml.in/yaml/v2"

	"github.com/holdfast-kv/holdfast/cluster-test/harness"
	"github.com/holdfast-kv/holdfast/internal/base/version"
)

const namespace = "shop"

// A workload is what the test needs of a StatefulSet, a Deployment or a Job.
type workload struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Replicas    int
		ServiceName string `yaml:"serviceName"`
		Template    struct {
			Spec struct{ Containers []container }
		}
	}
}

type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		From        struct {
			Field struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name string
		Port int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Lifecycle struct {
		PreStop probe `yaml:"preStop"`
	}
}

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

func readWorkload(file string) (w workload) {
	for decoder := yaml.NewDecoder(strings.NewReader(deployed("kubernetes/" + file))); !slices.Contains([]string{"StatefulSet", "Deployment", "Job"}, w.Kind); {
		check(decoder.Decode(&w))
	}
	return w
}

type pod struct {
	*machine
	container container
	env, args []string
}

// newPod fills in fields and $(VARIABLES) as the kubelet does.
func newPod(s *site, w workload, ordinal int) pod {
	name := fmt.Sprint(w.Metadata.Name, "-", ordinal)
	p := pod{machine: s.newMachine(fmt.Sprint(name, ".", w.Spec.ServiceName, ".", namespace, ".svc")), container: w.Spec.Template.Spec.Containers[0]}
	for _, mount := range p.container.Mounts {
		if mount.Name == "secrets" {
			writeFile(p.path(mount.Path+"/cluster-secret"), secret)
			writeFile(p.path(mount.Path+"/requirepass"), password)
		} else {
			check(os.Mkdir(p.path(mount.Path), 0o755))
			check(os.Chown(p.path(mount.Path), owner, owner))
		}
	}
	fields := map[string]string{"metadata.name": name, "metadata.namespace": namespace, "spec.nodeName": fmt.Sprint("machine-", ordinal%3)}
	var known []string
	expand := func(text string) string { return strings.NewReplacer(known...).Replace(text) }
	for _, variable := range p.container.Env {
		value := expand(variable.Value) + fields[variable.From.Field.Path]
		known, p.env = append(known, "$("+variable.Name+")", value), append(p.env, variable.Name+"="+value)
	}
	for _, arg := range p.container.Args {
		p.args = append(p.args, expand(arg))
	}
	return p
}

func (p pod) url(probe probe) string {
	p.site.t.Helper()
	for _, port := range p.container.Ports {
		if port.Name == probe.Get.Port {
			return fmt.Sprint("http://", p.ip, ":", port.Port, probe.Get.Path)
		}
	}
	p.site.t.Fatalf("%s has no port named %q", p.name, probe.Get.Port)
	return ""
}

func (p pod) await(probe probe) {
	p.site.t.Helper()
	p.awaitOK(p.url(probe))
}

// preStop runs the hook of a deleted pod. The kubelet sends SIGTERM once it has ended.
func (p pod) preStop() (status <-chan int) {
	url, ended := p.url(p.container.Lifecycle.PreStop), make(chan int, 1)
	go func() {
		status, _ := harness.Get(url)
		ended <- status
	}()
	return ended
}

func TestTheManifestsNameThisRelease(t *testing.T) {
	if !strings.Contains(deployed("kubernetes/kustomization.yaml"), "newTag: "+version.Holdfast+"}") {
		t.Errorf("kustomization.yaml lacks the tag %s", version.Holdfast)
	}
}

func TestTheKustomizationListsEveryManifest(t *testing.T) {
	for _, file := range must(os.ReadDir("../deploy/kubernetes")) {
		if name := file.Name(); name != "kustomization.yaml" && !strings.Contains(deployed("kubernetes/kustomization.yaml"), name) {
			t.Errorf("kustomization.yaml lacks %s", name)
		}
	}
}

func TestTheManifestsFormAClusterWhosePodsMayMove(t *testing.T) {
	onSite(t, func(s *site) {
		var pods []pod
		for _, w := range []workload{readWorkload("sentinels.yaml"), readWorkload("nodes.yaml"), readWorkload("proxies.yaml")} {
			for ordinal := range w.Spec.Replicas {
				pods = append(pods, newPod(s, w, ordinal))
			}
		}
		job := newPod(s, readWorkload("create.yaml"), 0)
		archiver := newPod(s, readWorkload("archiver.yaml"), 0)
		// A pod runs before its name resolves.
		archiving := archiver.start("/", archiver.env, archiver.args)
		for _, p := range pods {
			p.start("/", p.env, p.args)
			p.await(p.container.Liveness)
		}
		s.publishNames()
		job.succeed(job.env, job.args)
		for _, p := range pods {
			p.await(p.container.Readiness)
		}
		sentinel, nodes, proxies := pods[0], pods[3:9], pods[9:]
		writeKeys(t, s.clusterClient(nodes[0].name+":6379"))
		// This client resolves no name, like one outside Kubernetes.
		outsider := redis.NewClient(&redis.Options{Addr: proxies[0].ip + ":6379", Password: password, MaxRetries: -1, ReadTimeout: time.Minute})
		defer outsider.Close()
		readKeys(t, outsider)
		s.awaitArchiving("http://" + sentinel.ip + ":9379/")
		s.expectCleanStop(archiving)

		named := must(s.client(sentinel.name+":26379").Do(t.Context(), "SENTINEL", "get-master-addr-by-name", "mymaster-1").StringSlice())
		at := slices.IndexFunc(nodes, func(p pod) bool { return p.name == named[0] })
		if at < 0 {
			t.Fatalf("the sentinel names the master %v", named)
		}
		master, other := nodes[at], nodes[(at+1)%len(nodes)]
		if err := s.client(other.name+":6379").Get(t.Context(), keys[0]).Err(); fmt.Sprint(err) != "MOVED 3300 "+master.name+":6379" {
			t.Errorf("another node answers %v", err)
		}

		// They come back elsewhere, while their names still lead to where they were.
		for _, p := range []pod{master, sentinel} {
			p.halt()
			p.boot()
			p.start("/", p.env, p.args)
			p.await(p.container.Liveness)
		}
		// An update now deletes their peers, which must stay until the two can be reached.
		var replica pod
		harness.Eventually(t, "the replica has taken over", func() bool {
			now, _ := s.client(pods[1].name+":26379").Do(t.Context(), "SENTINEL", "get-master-addr-by-name", "mymaster-1").StringSlice()
			if at := slices.IndexFunc(nodes, func(p pod) bool { return slices.Contains(now, p.name) }); at >= 0 {
				replica = nodes[at]
			}
			return replica.machine != nil && replica.name != master.name
		})
		hooks := []<-chan int{replica.preStop(), pods[1].preStop()}
		select {
		case <-hooks[0]:
			t.Fatal("a master may stop, though nothing reaches its replica")
		case <-hooks[1]:
			t.Fatal("a sentinel may stop, though nothing reaches another")
		case <-time.After(3 * time.Second):
		}
		if status, _ := harness.Get(master.url(master.container.Readiness)); status == http.StatusOK {
			t.Error("a replica that nothing reaches is ready")
		}
		s.publishNames()
		for _, hook := range hooks {
			if status := <-hook; status != http.StatusOK {
				t.Errorf("a hook ended with %d", status)
			}
		}
		for _, p := range pods {
			p.await(p.container.Readiness)
		}
		job.succeed(job.env, []string{"check"})
		readKeys(t, outsider)
		readKeys(t, s.clusterClient(master.name+":6379"))

		// A whole restart needs no order.
		for _, p := range pods {
			p.halt()
		}
		for _, p := range pods {
			p.boot()
			p.start("/", p.env, p.args)
		}
		s.publishNames()
		for _, p := range pods {
			p.await(p.container.Readiness)
		}
		readKeys(t, s.clusterClient(master.name+":6379"))
		readKeys(t, s.client(proxies[1].ip+":6379"))
	})
}

package tree

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
}

func runGit(t *testing.T, dir string, args ...string) string {
	t.Helper()
	settings := []string{"-C", dir, "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"}
	out, err := exec.Command("git", append(settings, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("git %v: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func clone(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	write(t, dir, files)
	runGit(t, dir, "init")
	runGit(t, dir, "add", ".")
	runGit(t, dir, "commit", "-m", "First")
	return dir
}

func take(t *testing.T, dir string) *Snapshot {
	t.Helper()
	snapshot, err := Take(t.Context(), dir)
	must(t, err)
	return snapshot
}

func filesOf(t *testing.T, tree fs.FS) (names []string) {
	t.Helper()
	must(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func TestSnapshotIsTheCheckoutAsItStands(t *testing.T) {
	client := clone(t, map[string]string{"client.py": "v1", ".gitignore": "*.pyc"})
	dir := clone(t, map[string]string{".gitignore": "*.log\n", "run.sh": "old", "gone.txt": "x", "a b/é.txt": ""})
	runGit(t, dir, "submodule", "add", client, "utils/client")
	if version := take(t, dir).entries["utils/client"].Commit; version != runGit(t, client, "rev-parse", "HEAD") {
		t.Errorf("the submodule's version is %q, and not its commit", version)
	}

	large := strings.Repeat("0123456789", chunkSize/4)
	write(t, dir, map[string]string{
		"run.sh": "edited", "new.bin": large, "ignored.log": "x", "utils/client/client.py": "v2", "utils/client/c.pyc": "x",
	})
	must(t, os.Chmod(filepath.Join(dir, "run.sh"), 0o755))
	must(t, os.Remove(filepath.Join(dir, "gone.txt")))
	must(t, os.Symlink("../run.sh", filepath.Join(dir, "utils/link.sh")))
	must(t, os.Symlink("../elsewhere", filepath.Join(dir, "models")))
	snapshot := take(t, dir)
	if version := snapshot.entries["utils/client"].Commit; !strings.HasSuffix(version, "-dirty") {
		t.Errorf("the edited submodule's version is %q", version)
	}
	if len(snapshot.LeftOut) != 1 || !strings.HasPrefix(snapshot.LeftOut[0], "models ") {
		t.Errorf("left out: %q", snapshot.LeftOut)
	}

	out := filepath.Join(t.TempDir(), "workspace")
	must(t, snapshot.Extract(out))
	want := []string{
		".gitignore", ".gitmodules", "a b/é.txt", "new.bin", "run.sh", "utils/client/.gitignore", "utils/client/client.py", "utils/link.sh",
	}
	if got := filesOf(t, os.DirFS(out)); !slices.Equal(got, want) {
		t.Errorf("extracted %q, want %q", got, want)
	}
	for name, want := range map[string]string{"utils/link.sh": "edited", "new.bin": large, "utils/client/client.py": "v2"} {
		if got, _ := os.ReadFile(filepath.Join(out, name)); string(got) != want {
			t.Errorf("%s holds %.20q, want %.20q", name, got, want)
		}
	}
	if stat, err := os.Stat(filepath.Join(out, "run.sh")); err != nil || stat.Mode()&0o100 == 0 {
		t.Errorf("run.sh is not executable: %v", err)
	}
}

func TestPlainDirectoryGivesTheSameTreeAsAClone(t *testing.T) {
	files := map[string]string{".gitignore": "*.log\n", "a/b.sh": "b", "a-b": "c", "a/x.log": "ignored"}
	plain := t.TempDir()
	write(t, plain, files)
	snapshot := take(t, plain)
	if other := take(t, clone(t, files)); snapshot.Hash() != other.Hash() {
		t.Errorf("the directory has %q, and the clone %q", filesOf(t, snapshot), filesOf(t, other))
	}
	must(t, fstest.TestFS(snapshot.Tree, "a/b.sh", "a-b"))
}

func TestAnEditChangesOnlyItsChunkAndTheListingsAbove(t *testing.T) {
	dir := t.TempDir()
	log := strings.Repeat("an entry\n", chunkSize/4)
	write(t, dir, map[string]string{"a/b/log": log, "a/c/other": "x", "d": "y"})
	before := take(t, dir)
	write(t, dir, map[string]string{"a/b/log": log + "another\n"})
	changed := slices.DeleteFunc(take(t, dir).Objects(), func(h Hash) bool { return before.Content[h] != nil })
	if len(changed) != 4 {
		t.Errorf("%d objects changed, want one chunk and three listings", len(changed))
	}
}

func TestOversizedCheckoutIsRefusedUnread(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, map[string]string{"weights/model.bin": "", "run.sh": "x"})
	must(t, os.Truncate(filepath.Join(dir, "weights/model.bin"), 1<<40))
	_, err := Take(t.Context(), dir)
	if err == nil || !strings.Contains(err.Error(), "512 MiB at most") || !strings.Contains(err.Error(), "largest part is weights") {
		t.Errorf("got %v", err)
	}
}

func TestOpenRefusesWhatCouldLandOutside(t *testing.T) {
	objects := Objects{}
	listing := func(entries ...Entry) Hash {
		data, err := json.Marshal(entries)
		must(t, err)
		return objects.Add(data)
	}
	link := func(name, target string) Entry { return Entry{Name: name, Kind: KindLink, Target: target} }
	directory := func(name string, hash Hash) Entry { return Entry{Name: name, Kind: KindDirectory, Listing: hash} }
	doubling := listing()
	for range 30 {
		doubling = listing(directory("a", doubling), directory("b", doubling))
	}
	for name, test := range map[string]struct {
		top  Hash
		want string
	}{
		"parent":          {listing(directory("..", listing())), "not the name of a file"},
		"slash":           {listing(Entry{Name: "../x", Kind: KindFile}), "not the name of a file"},
		"git":             {listing(directory(".GIT", listing())), "holds no .git"},
		"absolute link":   {listing(link("a", "/tmp")), "leads outside"},
		"relative link":   {listing(directory("d", listing(link("a", "../../x")))), "leads outside"},
		"chain of links":  {listing(link("a", "."), link("b", "a/..")), "leads outside"},
		"loop of links":   {listing(link("a", "b"), link("b", "a")), "too many links"},
		"link then dir":   {listing(link("a", "."), directory("a", listing())), "repeats"},
		"device":          {listing(Entry{Name: "a", Kind: "device"}), "unknown"},
		"false size":      {listing(Entry{Name: "a", Kind: KindFile, Size: 1}), "does not fit"},
		"hash as a path":  {listing(Entry{Name: "a", Kind: KindFile, Size: 1, Chunks: []Hash{"../x"}}), "malformed"},
		"endless entries": {doubling, "files at most"},
		"absent listing":  {listing(directory("a", HashOf([]byte("absent")))), "only in part"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Open(test.top, objects.Get)
			if _, invalid := errors.AsType[InvalidError](err); !invalid || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}

func TestPack(t *testing.T) {
	objects := Objects{}
	var hashes []Hash
	for i := range 20 {
		hashes = append(hashes, objects.Add(bytes.Repeat([]byte{byte(i)}, MaxObject)))
	}
	pack := objects.Pack(hashes)
	got, err := Unpack(pack)
	must(t, err)
	if len(got) != 15 || !bytes.Equal(got[hashes[14]], objects[hashes[14]]) {
		t.Errorf("the pack has %d objects, want the first 15", len(got))
	}
	if _, err := Unpack(pack[:len(pack)/2]); err == nil {
		t.Error("half a pack was read")
	}
	if _, err := Unpack(compressor.EncodeAll(make([]byte, 2*MaxPack), nil)); err == nil {
		t.Error("a pack over the limit was read")
	}
}

func TestCacheFetchesOnlyWhatItLacks(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, map[string]string{"a/one": "1", "a/two": "2", "three": "3"})
	snapshot := take(t, dir)
	var fetched int
	cache := Cache{Dir: t.TempDir(), Fetch: func(hashes []Hash) (Objects, error) {
		fetched++
		return snapshot.Content.Get(hashes[:1])
	}}
	wantFetches := func(when string, want int) {
		t.Helper()
		fetched = 0
		cached, err := cache.Open(snapshot.Hash())
		must(t, err)
		if content, err := cached.ReadFile("a/two"); err != nil || string(content) != "2" || fetched != want {
			t.Errorf("%s: read %q (%v) with %d fetches, want %d", when, content, err, fetched, want)
		}
	}
	wantFetches("at first", 5)
	must(t, cache.Prune(time.Now().Add(-time.Hour)))
	wantFetches("again", 0)
	write(t, cache.Dir, map[string]string{string(HashOf([]byte("2"))): "7"})
	wantFetches("after damage", 1)
	must(t, cache.Prune(time.Now().Add(time.Hour)))
	wantFetches("after pruning", 5)
}

func TestUntrackedCredentialsAreLeftOutByName(t *testing.T) {
	dir := clone(t, map[string]string{"tests/server.key": "tracked on purpose"})
	write(t, dir, map[string]string{
		".env": "A=1", "sub/.env.local": "A=1", ".aws/config": "", "cluster.env": "DB_PASSWORD=hunter2",
		"notes.txt":    "hf_" + strings.Repeat("madeUp", 6),
		".env.example": "HF_TOKEN=", "sizes.env": "MAX_TOKENS=8", "token.py": "sample(token=next_id)",
	})
	snapshot := take(t, dir)
	kept := []string{".env.example", "sizes.env", "tests/server.key", "token.py"}
	if got := filesOf(t, snapshot); !slices.Equal(got, kept) {
		t.Errorf("took %q, want %q", got, kept)
	}
	var named []string
	for _, note := range snapshot.LeftOut {
		named = append(named, strings.Fields(note)[0])
	}
	if want := []string{".aws/config", ".env", "cluster.env", "notes.txt", "sub/.env.local"}; !slices.Equal(named, want) {
		t.Errorf("named %q, want %q", named, want)
	}
}

func TestAnEnclosingCloneSaysWhatIsIgnored(t *testing.T) {
	outer := clone(t, map[string]string{".gitignore": "*.private\n/scratch/\n", "vendor/ix/tracked.pem": ""})
	write(t, outer, map[string]string{
		".git/info/exclude": "*.mine\n", "vendor/ix/a.private": "", "vendor/ix/b.mine": "", "vendor/ix/new.sh": "",
		"scratch/ix/run.sh": "", "scratch/ix/.env": "",
	})
	link := filepath.Join(t.TempDir(), "ix")
	must(t, os.Symlink(filepath.Join(outer, "vendor/ix"), link))
	for dir, want := range map[string][]string{
		filepath.Join(outer, "vendor/ix"):  {"new.sh", "tracked.pem"},
		link:                               {"new.sh", "tracked.pem"},
		filepath.Join(outer, "scratch/ix"): {"run.sh"},
	} {
		if got := filesOf(t, take(t, dir)); !slices.Equal(got, want) {
			t.Errorf("of %s, took %q, want %q", dir, got, want)
		}
	}
}

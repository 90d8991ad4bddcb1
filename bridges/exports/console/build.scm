;;; guile build.scm SOURCE FOLDER: compiles the console's vat, and puts it in FOLDER with Hoot's runtime.

(use-modules (hoot frontend) (ice-9 match))

(define (installed file)
  (or (%search-load-path file) (error "not installed:" file)))

(match (command-line)
  ((_ source folder)
   ;; Hoot must see Goblins alone: Guile's own Fibers, which lies beside it, would shadow Hoot's.
   (let ((only-goblins (in-vicinity folder "modules"))
         (site (dirname (installed "goblins.scm"))))
     (mkdir only-goblins)
     (for-each (lambda (name) (symlink (in-vicinity site name) (in-vicinity only-goblins name)))
               '("goblins" "goblins.scm"))
     (parameterize ((hoot-load-path (list only-goblins (dirname (dirname (installed "ice-9/vlist.scm"))))))
       ((@ (scripts compile-wasm) main) "--bundle" "-o" (in-vicinity folder "vat.wasm") source)))))

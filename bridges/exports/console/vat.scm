;;; The console's vat: Goblins, which Hoot compiles to WebAssembly. The page gets one procedure from it.
;;; All of CapTP happens here; the page only passes JSON text in and out.

(use-modules (fibers promises)
             (goblins)
             (goblins ocapn captp)
             (goblins ocapn ids)
             (goblins ocapn netlayer websocket)
             (hoot ffi)
             (ice-9 match)
             ((scheme base) #:select (string->utf8 utf8->string)))

(define-foreign tell "page" "tell" i32 (ref string) (ref string) -> none)

(define (report id kind text)
  (tell id kind text)
  #t)

(define (report-break id)
  (match-lambda
    (((? symbol? kind) (? string? why)) (report id (symbol->string kind) why))
    (_ (report id "failed" ""))))

(define vat #f)
(define held #f)

(define (enliven id uri)
  (set! vat (spawn-vat))
  (with-vat vat
    (on (<- (spawn-mycapn (spawn ^websocket-netlayer)) 'enliven (string->ocapn-id uri))
        (lambda (object)
          (set! held object)
          (on-sever object (lambda _ (report id "severed" "")))
          (report id "ok" "null"))
        #:catch (report-break id))
    #t))

(define (call id method json)
  (with-vat vat
    (define (^listener _bcom)
      (lambda (part) (report id "part" (utf8->string part))))
    (on (<- held (string->symbol method) (string->utf8 json) (spawn ^listener))
        (lambda (result) (report id "ok" (utf8->string result)))
        #:catch (report-break id))
    #t))

;; An empty method enlivens the sturdyref in TEXT. Any other is sent to that object, with TEXT as its arguments.
(lambda (resolved rejected id method text)
  (call-with-async-result
   resolved rejected
   (lambda ()
     (if (string=? method "")
         (enliven id text)
         (call id method text)))))
